"""What happens between an erasure's order and its completion."""

import asyncio

from fuseone.gate.requests import StartRun
from fuseone.service.callers import OPERATOR
from fuseone.service.erasure import progress
from fuseone.service.erasure.destroying import RUNS_A_BATCH
from fuseone.service.erasure.orders import order_erasure
from fuseone.service.erasure.progress import carry_out, erase_batch
from fuseone.service.erasure.scope import Scope
from fuseone.service.erasure.views import NewErasure
from fuseone.service.runs.lifecycle import start_run
from fuseone.store.queries.erasure import targets_left
from tests.support.driving import Run, ok
from tests.support.erasing import assert_verifies, finished, hold, input_of, preview, release


def order(site, **target):
    return site.do(order_erasure, OPERATOR, NewErasure(reason="r", **target))


def standing(http, erasure):
    return ok(http.get(f"/v1/erasures/{erasure}"))


def test_a_half_done_erasure_verifies_and_has_no_receipt_yet(site, http, ann):
    for _ in range(RUNS_A_BATCH + 1):
        Run.start(http, subjects=[ann])
    erasure = order(site, subject=ann)

    first = site.wait_for(targets_left(site.service.reports, erasure))[:RUNS_A_BATCH]
    site.do(erase_batch, OPERATOR.id, erasure, first)

    half = standing(http, erasure)
    assert (half["status"], half["run_count"], half["bundle"]) == ("under_way", RUNS_A_BATCH, None)
    assert ok(http.get(f"/v1/erasures/{erasure}/receipt"), 409)["code"] == "erasure_unfinished"
    assert ok(http.get("/v1/retention"))["unfinished_erasures"] == 1
    assert_verifies(site.installation)
    site.do(carry_out, OPERATOR.id, erasure)
    assert standing(http, erasure)["run_count"] == RUNS_A_BATCH + 1


def test_runs_and_children_that_begin_meanwhile_are_taken(site, http, ann):
    untagged = Run.start(http)
    erasure = order(site, subject=ann, also_runs=(untagged.id,))
    child = Run.start(http, parent=untagged.id)
    newcomer = Run.start(http, subjects=[ann])

    site.do(carry_out, OPERATOR.id, erasure)

    assert set(standing(http, erasure)["runs"]) == {untagged.id, child.id, newcomer.id}


def test_a_subject_that_keeps_starting_runs_does_not_keep_it_open(site, http, ann, monkeypatch):
    reach = Scope.of_subject

    async def one_more_each_time(*arguments):
        await start_run(site.service, OPERATOR, StartRun(agent="support", subjects=(ann,)))
        return await reach(*arguments)

    erasure = order(site, subject=ann)
    monkeypatch.setattr(Scope, "of_subject", one_more_each_time)

    site.do(carry_out, OPERATOR.id, erasure)

    monkeypatch.undo()
    assert standing(http, erasure)["run_count"] == progress.MOST_LOOKS
    assert preview(http, subject=ann)["runs"] == []


def test_a_hold_placed_meanwhile_keeps_its_run_until_the_release(site, http, ann):
    kept, other = finished(http, subjects=[ann]), finished(http, subjects=[ann])
    erasure = order(site, subject=ann)
    placed = hold(http, run=kept.id)

    assert site.do(carry_out, OPERATOR.id, erasure) == [int(placed["id"])]

    assert standing(http, erasure)["status"] == "held"
    assert (input_of(kept), input_of(other)) == ("hello", "erased")
    release(http, placed)
    site.installation.sql("UPDATE erasures SET active_at = active_at - interval '1 minute'")
    site.do(progress.finish_abandoned)
    assert (standing(http, erasure)["status"], input_of(kept)) == ("completed", "erased")


def test_several_at_once_erase_each_run_once_and_complete_once(site, http, ann):
    runs = [Run.start(http, subjects=[ann]) for _ in range(RUNS_A_BATCH + 5)]
    erasure = order(site, subject=ann)

    async def together(service):
        await asyncio.gather(*(carry_out(service, OPERATOR.id, erasure) for _ in range(3)))

    site.do(together)

    assert {len(run.steps("content_erased")) for run in runs} == {1}
    later = ok(http.get("/v1/installation/steps", params={"after": erasure}))["steps"]
    assert [(step["kind"], step["data"]["items"]) for step in later] == [
        ("erasure_completed", len(runs))
    ]
