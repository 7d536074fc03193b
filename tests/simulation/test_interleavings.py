import asyncio
from collections import Counter
from itertools import groupby

import pytest

from fuseone.gate.checks import ceiling
from fuseone.gate.fold import Fold
from fuseone.gate.state import Facts, RunState
from fuseone.service.core import open_service
from fuseone.service.policies.publishing import publish_folder
from fuseone.store.append import unit_of_work
from fuseone.store.mirrors import decode_fact, decode_state
from fuseone.trail.seal import read_step
from tests.simulation.scenario import PACK, Scenario, clock


def simulate(installation, monkeypatch, seeds):
    real = unit_of_work.time_ns
    monkeypatch.setattr(unit_of_work, "time_ns", lambda: clock.get([real()])[0])

    async def play(one):
        await publish_folder(one)
        async with open_service(installation.settings, installation.url) as other:
            waiting, seen = iter(seeds), Counter()

            async def lane():
                for seed in waiting:
                    seen.update(
                        await Scenario(seed, [one, other]).play(moves=12 + seed % 5 // 4 * 20)
                    )

            async with asyncio.TaskGroup() as lanes:
                for _ in range(24):
                    lanes.create_task(lane())
            return seen

    return installation.operate(play)


@pytest.mark.timeout(480)
def test_two_thousand_interleavings_agree_with_the_model(install, monkeypatch):
    installation = install(PACK)

    seen = simulate(installation, monkeypatch, range(2000))

    reached = (
        "approved approval_refused already_done outcome_unknown ceiling_held ceiling_reached late"
    )
    assert all(seen[code] > 20 for code in reached.split()), seen
    states = {
        id: decode_state(state) for id, state in installation.sql("SELECT id, state FROM runs")
    }
    facts = {
        (run, key): decode_fact(value)
        for run, key, value in installation.sql("SELECT run_id, key, value FROM facts")
    }
    folded = {}
    steps = installation.sql("SELECT run_id, body, seal FROM steps ORDER BY run_id, seq")
    for id, rows in groupby(steps, key=lambda row: row[0]):
        fold = Fold(RunState(id), Facts())
        for _, body, seal in rows:
            fold.apply(read_step(body, seal))
        assert fold.state == states.pop(id)
        assert (fold.state.held_micros, fold.state.open_calls) == (0, 0)
        folded |= {(id, key): fact for key, fact in fold.facts.changed.items()}
    assert (states, facts) == ({}, folded)


def test_the_simulation_notices_a_gate_that_forgets_holds(install, monkeypatch):
    monkeypatch.setattr(
        ceiling, "_crosses", lambda most, spent, held, more: spent >= most or spent + more > most
    )

    with pytest.raises(ExceptionGroup) as caught:
        simulate(install(PACK), monkeypatch, range(100))

    assert caught.group_contains(AssertionError)
