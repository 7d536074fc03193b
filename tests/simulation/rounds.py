"""Playing many stories at once through two services on one database, and what must hold after."""

import asyncio
import json
from collections import Counter
from itertools import groupby
from unittest.mock import patch

from fuseone.gate.fold import Fold
from fuseone.gate.policy_tests.running import run_tests
from fuseone.gate.state import Facts, RunState
from fuseone.service.callers import OPERATOR
from fuseone.service.core import open_service
from fuseone.service.policies.publishing import publish_folder
from fuseone.service.policies.replay import Scope, audit_decisions, replay_draft
from fuseone.store.append import unit_of_work
from fuseone.store.mirrors import decode_fact, decode_state
from fuseone.trail.seal import read_step
from tests.simulation.scenario import clock

AT_ONCE = 24


def simulate(installation, kind, seeds):
    """The stories that were played, and how often each thing of note happened in them."""
    real, stories, seen = unit_of_work.time_ns, [], Counter()

    async def play(one):
        await publish_folder(one)
        async with open_service(installation.settings, installation.url) as other:
            waiting = iter(seeds)

            async def worker():
                for seed in waiting:
                    stories.append(story := kind(seed, [one, other]))
                    seen.update(await story.play())

            async with asyncio.TaskGroup() as workers:
                for _ in range(AT_ONCE):
                    workers.create_task(worker())

    with patch.object(unit_of_work, "time_ns", lambda: clock.get([real()])[0]):
        installation.operate(play)
    return stories, seen


def assert_replay_changes_nothing(installation, pack):
    """Under a draft that differs by a comment, and in an audit. Gives the number of decisions."""

    async def replay(service):
        draft = {"pack.yaml": f"# a draft\n{pack}"}
        return (
            await replay_draft(service, OPERATOR, draft, Scope()),
            await audit_decisions(service, OPERATOR, Scope()),
        )

    for report in installation.operate(replay):
        assert (report.changes, report.earlier, report.unknown) == ([], [], 0), report.changes[:5]
        assert report.decisions
    return report.decisions


def assert_policy_tests_agree(stories, pack):
    """Gives the number of stories that could be written down as tests."""
    tests = {f"seed {story.seed}": story.test for story in stories if story.test}
    files = {
        f"{n}_test.yaml": json.dumps({"tests": dict([it])}) for n, it in enumerate(tests.items())
    }
    results = run_tests({"pack.yaml": pack, **files})
    assert not results.failed, [(each.name, each.failure.lines()) for each in results.failed[:3]]
    assert len(results.outcomes) == len(tests) > 0
    return len(tests)


def assert_stored_states_are_folds(installation):
    """Gives those states."""
    states = {
        id: decode_state(state) for id, state in installation.sql("SELECT id, state FROM runs")
    }
    facts = {
        (run, key): decode_fact(value)
        for run, key, value in installation.sql("SELECT run_id, key, value FROM facts")
    }
    folded_states, folded_facts = {}, {}
    steps = installation.sql("SELECT run_id, body, seal FROM steps ORDER BY run_id, seq")
    for id, rows in groupby(steps, key=lambda row: row[0]):
        fold = Fold(RunState(id), Facts())
        for _, body, seal in rows:
            fold.apply(read_step(body, seal))
        folded_states[id] = fold.state
        folded_facts |= {(id, key): fact for key, fact in fold.facts.changed.items()}
    assert (states, facts) == (folded_states, folded_facts)
    return states.values()
