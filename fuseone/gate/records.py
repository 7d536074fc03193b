"""A run's context and records: sealing where they are, and reading them for conditions.

A result's step holds the keyed digest of each record's key, and the fold keeps a fact for each,
which points into that result. So a lookup reads one fact and one result, however long the run is.
"""

from collections.abc import Iterator
from typing import Any

from fuseone.gate.state import Facts, KnownRecord, RunState
from fuseone.policy.functions import UnreadableError
from fuseone.policy.model import Tool
from fuseone.policy.records import RecordSource
from fuseone.policy.results import Items, items_within
from fuseone.trail.digests import Digests
from fuseone.trail.effort import MARK_US, spend
from fuseone.trail.parts import Records, Unreadable
from fuseone.trail.values import Json

MAX_CONTEXT_BYTES = 2**20
MAX_RESULT_BYTES = 2 * 2**20  # of a result whose records can be read
MAX_RECORDS = 10_000  # in one result
MAX_LOOKUPS = 256  # different records in one decision
MAX_LOOKED_UP_BYTES = 8 * MAX_RESULT_BYTES  # of the results that one decision reads


def context_ref(run: str) -> str:
    return f"{run}.1.context"


def _mark(digests: Digests, kind: str, key: str) -> str:
    return digests.mark(f"record {kind}", key)


def needs_arguments(tool: Tool) -> bool:
    return bool(tool.records) and any(
        source.key and source.key.reads_arguments for source in tool.records
    )


def records_in(
    tool: Tool, result: Json, arguments: Json | None, truncated: bool, digests: Digests
) -> tuple[Records, ...]:
    """What a result's step seals. `arguments` is absent if they are erased, or not needed.

    Where the keys cannot be told, any earlier record of that kind may be out of date. The step
    says so, and those records become unreadable.
    """
    problem: Unreadable | None = "record_truncated" if truncated else None
    if len(result.raw) > MAX_RESULT_BYTES:
        problem = "record_oversized"
    return tuple(_sealed(tool, result, arguments, problem, digests))


def _sealed(
    tool: Tool, result: Json, arguments: Json | None, problem: Unreadable | None, digests: Digests
) -> Iterator[Records]:
    room = MAX_RECORDS
    for source in tool.records:
        assert source.key, "a pack with errors is never in force"
        if source.key.reads_arguments and arguments is None:
            yield Records(source.kind, unreadable="record_erased")
        elif problem:
            known = [] if source.key.reads_record else [None]
            keys = _keys(source, known, arguments, digests)
            yield Records(source.kind, keys, unreadable=problem)
        elif len(items := items_within(result.value, source.within)) > room:
            yield Records(source.kind, unreadable="record_oversized")
        elif keys := _keys(source, items, arguments, digests):
            room -= len(items)
            yield Records(source.kind, keys, source.within)


def _keys(
    source: RecordSource, items: list[Any], arguments: Json | None, digests: Digests
) -> tuple[str, ...]:
    """A mark for each item, in order, and '' for one that has no key. Empty if none has."""
    assert source.key
    spend(MARK_US * len(items))
    texts = source.key.of_each(items, arguments.value if arguments else None)
    marks = tuple(["" if text is None else _mark(digests, source.kind, text) for text in texts])
    return marks if any(marks) else ()


class RunContent:
    """What the conditions of one decision read. It notes the records that they rested on."""

    __slots__ = ("_bytes", "_digests", "_facts", "_marks", "_state", "cause", "steps")

    def __init__(self, state: RunState, facts: Facts, digests: Digests | None) -> None:
        self._state, self._facts, self._digests = state, facts, digests
        self._marks: set[str] = set()
        self._bytes: dict[int, int] = {}  # by the step of a result
        self.steps: list[int] = []  # the result of each lookup that found something
        self.cause: Unreadable | None = None

    def context(self) -> Any:
        found = read_context(self._state, self._facts)
        return {} if found is None else found.value

    def record(self, kind: str, key: str) -> Any:
        state = self._state
        if kind not in state.record_kinds:
            return None
        if self._digests is None:
            raise UnreadableError("record_erased")
        known = self._latest(kind, _mark(self._digests, kind, key))
        if known is None:
            return None
        self.steps.append(known.step)
        if known.unreadable:
            raise UnreadableError(known.unreadable)
        self._bytes[known.step] = known.size
        if sum(self._bytes.values()) > MAX_LOOKED_UP_BYTES:
            raise UnreadableError("record_oversized")
        stored = self._facts.content(f"{state.id}.{known.step}.result", state)
        if stored is None:
            raise UnreadableError("record_erased")
        if known.within not in stored.items:
            stored.items[known.within] = Items(stored.json, known.within)
        return stored.items[known.within][known.position]

    def _latest(self, kind: str, mark: str) -> KnownRecord | None:
        self._marks.add(mark)
        if len(self._marks) > MAX_LOOKUPS:
            raise UnreadableError("too_many_records")
        known = self._facts.find(KnownRecord, mark)
        unknown = self._state.record_kinds[kind]
        if unknown and not (known and known.step > unknown[0]):
            return KnownRecord(None, unknown[0], unreadable=unknown[1])
        return known


def read_context(state: RunState, facts: Facts) -> Json | None:
    """None where the run was given none."""
    if state.context_unreadable:
        raise UnreadableError(state.context_unreadable)
    if state.context_bytes > MAX_CONTEXT_BYTES:
        raise UnreadableError("context_oversized")
    if not state.context_bytes:
        return None
    stored = None if state.erased else facts.content(context_ref(state.id), state)
    if stored is None:
        raise UnreadableError("context_erased")
    return stored.json
