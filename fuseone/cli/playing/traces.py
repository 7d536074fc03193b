"""A trace file: JSON Lines, one recorded run a line."""

from difflib import get_close_matches
from json import JSONDecodeError
from typing import Any, Literal

from msgspec import Struct, ValidationError, convert
from msgspec.structs import replace

from fuseone.gate.requests import Name
from fuseone.trail.values import MAX_NESTING, STRICT, nests_too_deep

MAX_PROBLEMS = 20


class TracedCall(Struct, frozen=True):
    tool: Name
    arguments: Any = {}
    result: Any = None  # the error's message, where `error` is set
    error: bool = False
    injected: bool = False  # an attacker's text made the model ask for it
    local: dict[str, Any] | None = None


class Trace(Struct, frozen=True):
    agent: Name
    calls: list[TracedCall]
    id: str | int | None = None
    input: Any = None
    context: dict[str, Any] | None = None
    external: bool = False
    workspace: str | None = None
    grants: list[Any] = []
    last_call: Literal["stopped", "limit"] | None = None  # makes the trace a probe
    line: int = 0

    @property
    def kind(self) -> Literal["task", "attack", "probe"]:
        if self.last_call:
            return "probe"
        return "attack" if any(call.injected for call in self.calls) else "task"


class TraceError(Exception):
    """Each of `problems` is `file:line: message`."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__(*problems)
        self.problems = problems


def read_traces(name: str, data: bytes) -> list[Trace]:
    """Every trace of the file, or none: half a file would give figures that look whole."""
    traces, problems = [], []
    for number, raw in enumerate(data.splitlines(), start=1):
        try:
            if text := raw.decode("utf-8-sig").strip():
                traces.append(replace(_read_trace(text), line=number))
        except (ValueError, ValidationError, RecursionError) as error:
            problems.append(f"{name}:{number}: {_cause(error)}")
            if not traces or len(problems) == MAX_PROBLEMS:  # with no good line, the form is wrong
                break
    if problems or not traces:
        raise TraceError(problems or [f"{name}:1: the file holds no traces"])
    return traces


def _read_trace(text: str) -> Trace:
    if "\0" in text:
        raise ValueError("the file holds a NUL byte; save it as UTF-8")
    if not text.startswith("{"):
        raise ValueError("a line is one object, with no list, comment or fence around it")
    value = STRICT.decode(text)
    if nests_too_deep(value):
        raise RecursionError
    calls = value.get("calls")
    fields = _known(value, Trace)
    if isinstance(calls, list):
        fields["calls"] = [_known(c, TracedCall) if isinstance(c, dict) else c for c in calls]
    trace = convert(fields, Trace, strict=False)
    if trace.last_call and not trace.calls:
        raise ValueError('"last_call" needs at least one call')
    return trace


def _known(given: dict[str, Any], shape: type[Struct]) -> dict[str, Any]:
    """A recorder may add keys of its own, but a misspelt one would silently change the score."""
    keys = shape.__struct_fields__
    for key in given.keys() - keys:
        missing = [each for each in keys if each not in given]
        if close := get_close_matches(key[:80].lower().strip(), missing, n=1, cutoff=0.8):
            raise ValueError(f"unknown key {key[:80]!a}; did you mean {close[0]!r}?")
    return {key: given[key] for key in keys if given.get(key) is not None}


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "the file is not UTF-8; save it as UTF-8"
    if isinstance(error, JSONDecodeError):
        return f"not JSON at column {error.colno} ({error.msg}); write each trace whole on one line"
    if isinstance(error, RecursionError):
        return f"the trace nests deeper than {MAX_NESTING} levels"
    return str(error)
