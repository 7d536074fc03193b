"""Which runs and copies belong to a subject, a run or an item.

Erasure, legal holds, retention, previews and access requests all ask here, so a hold protects
exactly what an erasure of the same thing would take.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from fuseone.gate.draft import split_ref
from fuseone.gate.errors import NotFoundError
from fuseone.gate.state import RunState
from fuseone.service.callers import SERVICE
from fuseone.service.erasure.copies import copies_in_same_run, copies_of_notes, moved_reasons
from fuseone.service.erasure.views import Why
from fuseone.store.append.lookups import lengths
from fuseone.store.database import Source
from fuseone.store.queries import subjects
from fuseone.store.queries.content import still_stored
from fuseone.store.queries.erasure import Target
from fuseone.store.queries.runs import read_states
from fuseone.store.queries.steps import Place, StoredStep, steps_at
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.kinds import RunStarted

Runs = dict[str, Why]

# Such a run may hold something of the subject's, but is not about the subject. Its other children
# are left alone: one batch often has a child for each of many people.
MAY_HOLD: tuple[Why, ...] = ("parent", "recipient")
_CAME_OF: dict[Why, Why] = {"child": "child", "successor": "successor"}


class Scope:
    """Follows content from run to run. It reads each run once, so make one for each question."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._within: set[str] | None = None
        self.states: dict[str, RunState] = {}
        self._onward: dict[str, Runs] = {}  # the runs to which each may have passed content

    async def of_subject(self, subject: str, known: Mapping[str, Why]) -> Runs:
        """`subject` is its digest. `known` are runs that are taken to be the subject's."""
        tags = await subjects.tags(self._source, subjects=[subject])
        return await self._reach({tag.run: tag.why for tag in tags}, known)

    async def about(self, subject: str, named: Iterable[str] = ()) -> Runs:
        """Without the runs that only may hold something of the subject's."""
        reached = await self.of_subject(subject, dict.fromkeys(named, "named"))
        return {run: why for run, why in sorted(reached.items()) if why not in MAY_HOLD}

    async def _reach(self, tagged: Runs, known: Mapping[str, Why] = {}) -> Runs:
        seeds = {**tagged, **known} | {run: why for run, why in tagged.items() if why == "tagged"}
        about = await self._follow({r: w for r, w in seeds.items() if w not in MAY_HOLD}, _CAME_OF)
        handed = self._linked(about, {"recipient": "recipient"})
        return await self._follow(
            handed | seeds | about, {"parent": "parent", "successor": "parent"}
        )

    async def _follow(self, start: Runs, links: Mapping[Why, Why]) -> Runs:
        """`links` are the kinds of link to follow, each with the reason that it gives."""
        found, fresh = dict(start), start
        while fresh:
            await self._load_links(fresh)
            fresh = {
                run: why for run, why in self._linked(fresh, links).items() if run not in found
            }
            found |= fresh
        return found

    def _linked(self, runs: Iterable[str], links: Mapping[Why, Why]) -> Runs:
        return {
            other: links[link]
            for run in runs
            for other, link in self._onward[run].items()
            if link in links and (self._within is None or other in self._within)
        }

    async def _load_states(self, runs: Iterable[str]) -> list[RunState]:
        ids = list(runs)
        self.states |= await read_states(self._source, set(ids) - self.states.keys())
        return [self.states[run] for run in ids if run in self.states]

    async def _load_links(self, runs: Iterable[str]) -> None:
        if not (new := set(runs) - self._onward.keys()):
            return
        onward, states = self._onward, await self._load_states(new)
        onward |= {run: {} for run in new}
        for source, run, why in await subjects.derived_from(self._source, new):
            onward[source][run] = why
        for child, parent in await self._parents_that_stored([s.id for s in states if s.parent]):
            onward[child][parent] = "parent"
        for state in states:
            # A child that was also handed a result stays a child.
            onward[state.id] |= dict.fromkeys(state.children, "child")
            if state.successor:
                onward[state.id][state.successor] = "successor"

    async def _parents_that_stored(self, children: list[str]) -> list[tuple[str, str]]:
        """Each child whose parent stored something after it began, which may be its answer."""
        if not children:
            return []
        firsts = await steps_at(self._source, SERVICE, [(child, 1) for child in children])
        starts = {step.run: start for step in firsts if (start := _start_in_parent(step))}
        stored = await subjects.stored_since(self._source, list(starts.values()))
        # Where the child's first step is damaged nothing rules it out, so a hold still reaches.
        return [
            (child, parent)
            for child in children
            if (parent := self.states[child].parent)
            and (child not in starts or starts[child] in stored)
        ]

    async def _narrow_to(self, runs: Iterable[str]) -> dict[str, Runs]:
        """Looks only at runs from which links lead to these. Returns their tags, by subject."""
        self._within, fresh = set(), set(runs)
        while fresh:
            self._within |= fresh
            near = {id for state in await self._load_states(fresh) for id in state.relatives}
            fresh = near.union(await subjects.sources_of(self._source, fresh)) - self._within
        return _by_subject(await subjects.tags(self._source, runs=self._within))

    async def with_copies(self, targets: Sequence[Target]) -> list[Target]:
        """Adds the copies that the service itself made of them."""
        items = [each.ref for each in targets if each.ref]
        refs = [copy for ref in items for copy in await copies_in_same_run(self._source, ref)]
        refs += await moved_reasons(self._source, items)
        found = [*targets, *(Target(split_ref(ref)[0], ref, "copy") for ref in refs)]
        found += await self._copies_elsewhere(found)
        return list({each[:2]: each for each in reversed(found)}.values())[::-1]

    async def _copies_elsewhere(self, targets: Sequence[Target]) -> list[Target]:
        """A run's context is copied to all that come of it, and its notes to those that ask."""
        whole: Runs = {each.run: each.why for each in targets if not each.ref}
        heirs = set(await self._follow(whole, _CAME_OF))
        for each in targets:
            if each.ref == f"{each.run}.1.context":
                heirs |= await self._family(each.run)
        contexts = await still_stored(
            self._source, [f"{run}.1.context" for run in heirs - set(whole)]
        )
        notes = await copies_of_notes(self._source, targets, self._within)
        return [Target(split_ref(ref)[0], ref, "copy") for ref in contexts] + notes

    async def _family(self, run: str) -> set[str]:
        found, fresh = set[str](), {run}
        while fresh:
            found |= fresh
            fresh = {
                id for state in await self._load_states(fresh) for id in state.relatives
            } - found
        return found

    async def held_runs(self, holds: Sequence[subjects.Hold]) -> dict[int, Runs]:
        """The runs that each hold covers whole."""
        tags = await subjects.tags(self._source, subjects=[h.subject for h in holds if h.subject])
        await self._load_links(tag.run for tag in tags)
        return await self._held_runs(holds, _by_subject(tags))

    async def _held_runs(
        self, holds: Sequence[subjects.Hold], tagged: Mapping[str, Runs]
    ) -> dict[int, Runs]:
        return {
            hold.id: {hold.run: "named"}
            if hold.run
            else await self._reach(tagged.get(hold.subject or "", {}))
            for hold in holds
        }

    async def all_held(self) -> set[str]:
        """Every run that is held, or has an item that is."""
        covered = await self.held_runs(await subjects.holds_in_force(self._source))
        targets = [each for runs in covered.values() for each in whole(runs)]
        return {each.run for each in await self.with_copies(targets)}

    async def holds_over(self, targets: Sequence[Target]) -> dict[Target, list[int]]:
        """For each target that is held, the holds under which it would destroy something."""
        if not (targets and (holds := await subjects.holds_in_force(self._source))):
            return {}
        runs = {each.run for each in targets}
        tagged = await self._narrow_to(
            runs.union(await subjects.runs_whose_notes_are_in(self._source, runs))
        )
        near = [hold for hold in holds if hold.subject in tagged or hold.run in self.states]
        held: defaultdict[str, set[tuple[int, str]]] = defaultdict(set)
        for id, covered in (await self._held_runs(near, tagged)).items():
            for each in await self.with_copies(whole(covered)):
                held[each.run].add((id, each.ref))
        for hold in holds:  # a hold covers its own subject and reason too
            held[INSTALLATION] |= {
                (hold.id, f"{INSTALLATION}.{hold.id}.{f}") for f in ("subject", "reason")
            }
        return {
            each: ids
            for each in targets
            if (
                ids := sorted(
                    {id for id, ref in held[each.run] if not ref or each.ref in ("", ref)}
                )
            )
        }

    async def traces_of(self, going: Collection[str]) -> list[subjects.Tag]:
        """Erasing a run takes its tags. These say which other runs its subjects still reach."""
        await self._load_links(going)
        if not any(self._onward[run] for run in going):
            return []
        tagged = await self._narrow_to(going)
        assert self._within is not None
        self._within.update(other for run in going for other in self._onward[run])
        traces = []
        for subject, seeds in tagged.items():
            reached = await self._reach(seeds)
            if not reached.keys().isdisjoint(going):
                traces += [
                    subjects.Tag(subject, run, why)
                    for run, why in reached.items()
                    if run not in going and why != seeds.get(run) and not self.states[run].erased
                ]
        return traces


async def require_runs(source: Source, runs: Sequence[str]) -> None:
    if runs and (missing := set(runs) - (await lengths(source, list(runs))).keys()):
        raise NotFoundError("run_not_found", f"There is no run {min(missing)}.")


def whole(runs: Mapping[str, Why]) -> list[Target]:
    return [Target(run, "", why) for run, why in runs.items()]


def _start_in_parent(first: StoredStep) -> Place | None:
    try:
        data = first.read().data
    except ValueError:
        return None
    parent = data.parent if isinstance(data, RunStarted) else None
    return (parent.run, parent.step) if parent else None


def _by_subject(tags: list[subjects.Tag]) -> dict[str, Runs]:
    tagged: dict[str, Runs] = {}
    for subject, run, why in tags:
        tagged.setdefault(subject, {})[run] = why
    return tagged
