"""Replay over the database: a draft's preview, and the auditor's check of recorded decisions."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from fuseone.gate.draft import Draft, split_ref
from fuseone.gate.errors import ConflictError, InvalidError
from fuseone.gate.replay.history import History
from fuseone.gate.replay.replay import Replay, Report, policies_named
from fuseone.gate.state import RunState
from fuseone.policy.diagnostics import nearest
from fuseone.policy.loading import compile_pack
from fuseone.policy.model import Policy
from fuseone.service.callers import SERVICE, Caller
from fuseone.service.core import Service, is_run_id, no_such_run
from fuseone.service.evidence.damage import broken, read_checked
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.keys import RunKey
from fuseone.store.mirrors import decode_state
from fuseone.store.queries.access import principal_names
from fuseone.store.queries.content import read_items
from fuseone.store.queries.runs import StoredRun, active_since, agents_with_runs, read_runs
from fuseone.trail.acts import PolicyReplayed
from fuseone.trail.digests import Digests
from fuseone.trail.parts import Content
from fuseone.trail.seal import Step, to_datetime, to_time
from fuseone.trail.values import Json

T = TypeVar("T")
Progress = Callable[[Report], None]

RUNS_A_PAGE = 500
STEPS_A_BATCH = 4000
LARGE_BYTES = 16_384  # content past this is fetched for its own step, and then let go
STEPS_A_TURN = 32  # between these, the Gate has the event loop


@dataclass(frozen=True, slots=True)
class Scope:
    since_ms: int = 0
    agent: str | None = None
    run: str | None = None
    most_decisions: int | None = None  # for a quick preview: it stops soon after this many


@dataclass(frozen=True, slots=True)
class _Run:
    state: RunState
    key: RunKey | None

    @property
    def digests(self) -> Digests | None:
        return self.key.digests if self.key else None


async def replay_draft(
    service: Service,
    who: Caller,
    sources: Mapping[str, str],
    scope: Scope,
    progress: Progress | None = None,
) -> Report:
    """The verdicts that these files would change. Raises PackError if they do not compile."""
    who.require("author", "auditor")
    draft = await asyncio.to_thread(compile_pack, sources)
    return await _replay(service, who, draft, scope, progress)


async def audit_decisions(
    service: Service, who: Caller, scope: Scope, progress: Progress | None = None
) -> Report:
    """The decisions that their own run's policy does not give. There should be none."""
    who.require("auditor")
    return await _replay(service, who, None, scope, progress)


async def _replay(
    service: Service, who: Caller, draft: Policy | None, scope: Scope, progress: Progress | None
) -> Report:
    await _require_known(service, who, scope)
    agents = [scope.agent] if scope.agent else sorted(who.agents)

    async def account(work: UnitOfWork, chain: Draft) -> None:
        files = chain.keep("files", Json.of(dict(draft.sources))) if draft else None
        since = to_time(scope.since_ms) if scope.since_ms else None
        digest = draft.digest if draft else None
        chain.seal(PolicyReplayed(digest, files, since, tuple(agents), scope.run))

    def counts(state: RunState) -> bool:
        return (not agents or state.agent in agents) and scope.run in (None, state.id)

    await service.act(who, account)
    replay = Replay(draft, scope.since_ms, counts, service.ledger.installation.upgrades)
    async for batch in _batches(_families(service, scope, agents)):
        if scope.most_decisions is not None and replay.report.decisions >= scope.most_decisions:
            replay.report.complete = False
            break
        await _follow(service, replay, batch)
        if progress:
            progress(replay.report)
    return replay.report


async def _require_known(service: Service, who: Caller, scope: Scope) -> None:
    """A misspelt name would report that nothing changes."""
    if scope.run is not None:
        found = await _load_runs(service, [scope.run]) if is_run_id(scope.run) else []
        if not (found and who.sees_run(found[0].state)):
            raise no_such_run()
    current = scope.agent in service.ledger.latest.agents and who.sees(scope.agent or "")
    if scope.agent is not None and not current:
        known = {*service.ledger.latest.agents, *await agents_with_runs(service.reports)}
        valid = sorted(filter(who.sees, known))
        if scope.agent not in valid:
            detail = f"There is no such agent: {nearest(scope.agent, valid, 'agent')}."
            raise InvalidError("unknown_agent", detail, valid=valid)


async def _families(service: Service, scope: Scope, agents: list[str]) -> AsyncIterator[list[_Run]]:
    """Each run that is in scope, once, with all the runs that are linked to it."""
    after, linked = "", set[str]()
    since, viewer = to_datetime(scope.since_ms), replace(SERVICE, agents=frozenset(agents))
    while rows := await active_since(service.reports, viewer, since, scope.run, after, RUNS_A_PAGE):
        after = rows[-1].id
        for row in rows:
            if row.id not in linked:
                family = await _with_relatives(service, _run_of(service, row))
                linked.update(run.state.id for run in family if len(family) > 1)
                yield family


async def _with_relatives(service: Service, first: _Run) -> list[_Run]:
    family, asked = [first], {first.state.id}
    while wanted := {id for run in family for id in run.state.relatives} - asked:
        asked |= wanted
        family += await _load_runs(service, list(wanted))
    return family


async def _load_runs(service: Service, ids: list[str]) -> list[_Run]:
    return [_run_of(service, row) for row in await read_runs(service.reports, ids)]


def _run_of(service: Service, row: StoredRun) -> _Run:
    with _intact(row.id):
        return _Run(
            decode_state(row.state), service.keys.run_key(row.id, row.key) if row.key else None
        )


async def _batches(families: AsyncIterator[list[_Run]]) -> AsyncIterator[list[list[_Run]]]:
    batch, steps = [], 0
    async for family in families:
        batch.append(family)
        steps += sum(run.state.seq for run in family)
        if steps >= STEPS_A_BATCH:
            yield batch
            batch, steps = [], 0
    if batch:
        yield batch


async def _follow(service: Service, replay: Replay, batch: list[list[_Run]]) -> None:
    runs = {run.state.id: run for family in batch for run in family}
    steps = await _load_steps(service, runs)
    needed = [content for each in steps.values() for content in replay.needs(each)]
    plain = await _load_content(service, runs, [c for c in needed if c.size <= LARGE_BYTES])
    large: dict[tuple[str, int], list[Content]] = {}
    for content in needed:
        if content.size > LARGE_BYTES:
            large.setdefault(split_ref(content.ref)[:2], []).append(content)
    names = await principal_names(
        service.reports, {s.actor for each in steps.values() for s in each}
    )
    held: dict[str, bytes] = {}
    for family in batch:
        histories = [History(steps[r.state.id], r.digests, plain, names) for r in family]
        with _intact(family[0].state.id):
            named = {digest for each in histories for digest in policies_named(each.steps)}
            versions = {digest: await service.ledger.policies.get(digest) for digest in named}
            async for step in _paced(replay.following(histories, versions)):
                while held:
                    del plain[held.popitem()[0]]
                if large and (contents := large.get((step.run, step.seq))):
                    held = await _load_content(service, runs, contents)
                    plain.update(held)


async def _load_steps(service: Service, runs: Mapping[str, _Run]) -> dict[str, list[Step]]:
    """Up to the head that was read, since a run may go on meanwhile."""
    rows = await read_checked(service, [(id, 1, run.state.seq) for id, run in runs.items()])
    steps: dict[str, list[Step]] = {id: [] for id in runs}
    async for row in _paced(rows):
        if not (step := row.read()):
            raise broken(f"run {row.run}")
        steps[row.run].append(step)
    return steps


async def _load_content(
    service: Service, runs: Mapping[str, _Run], contents: list[Content]
) -> dict[str, bytes]:
    """What is erased or damaged is left out, and its decisions are then unknown."""
    keys = {id: run.key for id, run in runs.items()}
    return await read_items(service.reports, keys, [content.ref for content in contents])


async def _paced(items: Iterable[T]) -> AsyncIterator[T]:
    for count, item in enumerate(items, start=1):
        if count % STEPS_A_TURN == 0:
            await asyncio.sleep(0)
        yield item


@contextmanager
def _intact(run: str) -> Iterator[None]:
    """A fold raises these where a step that it rests on is missing or altered."""
    try:
        yield
    except (LookupError, ValueError, AssertionError) as error:
        detail = f"The record of run {run} or of its policy cannot be followed."
        raise ConflictError("record_broken", f"{detail} Run `fuseone verify`.") from error
