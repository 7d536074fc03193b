"""Inside `run.batch()`, a report goes with the next question, and is never held for long."""

import asyncio
import os
import threading

import pytest

from fuseone import client
from fuseone.client import AsyncRun, Gate, outbox
from fuseone.client.background import background
from tests.support.servers import eventually

USAGE = {"input_tokens": 100}
NO_SUCH_ROUTE = (404, b'{"code": "route_not_found", "detail": "There is no such route."}')


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """So that only the test of the timer depends on the machine's speed."""
    monkeypatch.setattr(outbox, "MAX_HELD_S", 60)


@pytest.fixture
def run(line, site):
    with Gate(line.url, site.token) as gate:
        yield gate.run("worker")


@pytest.fixture
def sent(line, run):
    """The last word of each request's path. `line.faults` has faults to come, by that word."""
    words, line.faults = [], {}

    def note(path):
        words.append(path.rpartition("/")[2])
        return (line.faults.get(words[-1]) or [None]).pop(0)

    line.fault = note
    return words


def loop(run, turns=2):
    for n in range(turns):
        with run.turn("acme", "stand-in") as turn:
            turn.report("call", USAGE)
        assert run.call("send", {"n": n}, lambda: "sent") == "sent"


def kinds(site, run):
    return [step["kind"] for step in site.run(run.id).steps()]


def results(site, run):
    return len(site.data(run.id, "tool_answered"))


def test_a_turn_takes_two_requests_and_leaves_the_same_trail(site, gate, run, sent):
    with run.batch():
        loop(run)
    loop(plain := gate.run("worker"))

    assert sent == ["turns", "batch", "batch", "batch", "result"]
    assert kinds(site, run) == kinds(site, plain)


def test_outside_the_block_a_report_is_durable_when_it_returns(site, run, sent):
    with run.batch():
        pass
    loop(run, 1)

    assert (sent, results(site, run)) == (["turns", "result", "calls", "result"], 1)


def test_parallel_async_calls_are_all_recorded(site, run, sent):
    async def main(run):
        async with run.batch():
            async with run.turn("acme", "stand-in") as turn:
                await turn.report("call", USAGE)
            calls = [run.call("send", {"n": n}, lambda: asyncio.sleep(0)) for n in range(8)]
            await asyncio.gather(*calls)

    asyncio.run(main(AsyncRun(run)))

    assert (sent[1], kinds(site, run)[4], results(site, run)) == ("batch", "model_proposed", 8)


def test_an_async_report_that_cannot_be_held_is_sent_at_once(site, run):
    async def main(run):
        async with run.batch(), run.permit("lookup", {}) as call:
            await call.report("a stranger's text", external=True)
            assert site.run(run.id).get()["tainted"]

    asyncio.run(main(AsyncRun(run)))


def test_a_report_that_no_question_follows_is_sent_by_itself(site, run, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_HELD_S", 0.01)
    with run.batch():
        run.call("send", {}, lambda: "sent")
        assert eventually(lambda: results(site, run))


@pytest.mark.parametrize(
    "next_step",
    [
        lambda run: run.refresh(),
        lambda run: run.flush(),
        lambda run: run.message("Thanks."),
        lambda run: run.finish(),
    ],
)
def test_whatever_else_the_run_does_comes_after_a_held_report(site, run, next_step):
    with run.batch():
        run.call("send", {}, lambda: "sent")
        assert results(site, run) == 0
        next_step(run)
        assert kinds(site, run)[4] == "tool_answered"


def test_an_exception_that_leaves_the_block_loses_no_report(site, run):
    with pytest.raises(KeyboardInterrupt), run.batch():
        run.call("send", {}, lambda: "sent")
        raise KeyboardInterrupt

    assert results(site, run) == 1


def test_a_reply_and_a_result_that_taints_are_never_held(site, run):
    with run.batch():
        run.turn("acme", "stand-in").report("reply", USAGE)
        assert site.data(run.id, "model_proposed")
        run.permit("lookup", {}).report("a stranger's text", external=True)
        assert site.run(run.id).get()["tainted"]


@pytest.mark.parametrize(
    ("tool", "error"), [("fetch pages", client.RequestError), ("unknown", client.BlockedError)]
)
def test_a_bad_or_refused_question_raises_as_ever_and_loses_no_report(site, run, tool, error):
    with run.batch():
        run.call("send", {}, lambda: "sent")
        with pytest.raises(error):
            run.permit(tool, {})
        assert results(site, run) == 1


def test_a_bad_report_is_raised_by_the_next_question_or_on_leaving(site, run):
    with pytest.raises(client.RequestError, match="cost"), run.batch():
        run.permit("lookup", {}).report("x", cost=-1)
        with pytest.raises(client.RequestError, match="cost"):
            run.permit("send", {})
        run.permit("lookup", {}).report("y", cost=-1)

    assert [each["tool"] for each in site.data(run.id, "gate_decided")] == ["lookup", "lookup"]


@pytest.mark.parametrize("fault", ["lose", "drop", (413, b"<html>Too large</html>")], ids=str)
def test_a_batch_that_fails_once_is_sealed_once(site, line, run, sent, fault):
    line.faults = {"batch": [fault]}
    with run.batch():
        loop(run, 1)

    assert (len(kinds(site, run)), results(site, run)) == (9, 1)


def test_through_an_outage_nothing_runs_and_no_report_is_lost(site, line, run, sent):
    with run.batch():
        run.call("lookup", {}, lambda: "found")
        line.faults = {"batch": [(500, b"")], "result": [(500, b"")]}
        with pytest.raises(client.GateUnavailableError):
            run.call("send", {}, pytest.fail)
    assert results(site, run) == 0

    assert run.call("send", {}, lambda: "sent") == "sent"
    assert results(site, run) == 2


def test_a_gate_of_release_1_0_gets_separate_requests(site, line, run, sent):
    line.faults = {"batch": [NO_SUCH_ROUTE]}
    with run.batch():
        loop(run)
        assert results(site, run) == 2

    assert sent == ["turns", "batch", *["result", "calls", "result", "turns"] * 2][:-1]


def test_timers_fire_in_order_of_time_and_not_once_cancelled():
    fired, done = [], threading.Event()

    def cancelled():
        fired.append("cancelled")

    background.later(60, late := lambda: fired.append("late"))
    background.later(0.05, cancelled)
    background.cancel(cancelled)
    background.later(0.06, done.set)

    assert (done.wait(10), fired) == (True, [])
    background.cancel(late)


def test_a_forked_child_has_timers_of_its_own():
    done = threading.Event()
    background.later(60, done.clear)
    if (child := os.fork()) == 0:
        background.later(0, done.set)
        os._exit(0 if done.wait(10) else 1)

    assert os.waitpid(child, 0)[1] == 0
    background.cancel(done.clear)
