"""Budgets and limits, which are kept outside the run, and a Gate that really dies."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from fuseone.gateway import gate
from tests.gateway.site import Site
from tests.gateway.talking import Talk, events_of
from tests.support.provider import Call, Provider, Reply
from tests.support.servers import eventually

PACK = """
tools:
  refund: {effect: write}
  ship: {effect: write, cost: 0.4}
agents:
  bot: {tools: [refund], unattended: write}
  shipper: {tools: [ship], unattended: write, budgets: {day: 1}}
limits:
  one-refund-an-order: {tools: [refund], per: args.order, max: 1, window: 30d}
rates:
  models:
    "*/*": {input: 3, output: 15}
"""


@pytest.fixture(scope="module")
def site(install_for_module):
    with Provider() as provider, closing(Site(install_for_module(PACK), provider)) as site:
        yield site


def refunds(order, *amounts):
    return Reply(calls=[Call("refund", {"order": order, "amount": each}) for each in amounts])


def test_a_limit_counts_the_calls_of_one_answer_and_gets_back_those_withheld(site):
    site.gateway.restart()
    site.provider.script(refunds("a", 1, 2), refunds("a", 1))

    chat = Talk(site.gateway.url).send()

    assert chat.tools == ["refund"]
    assert [code for *_, code in site.decisions(chat.run)] == [
        "allowed",
        "limit_reached",
        "allowed",
    ]
    assert chat.run == chat.results().send().run


def test_of_many_conversations_at_once_one_gets_the_limited_call(site):
    site.gateway.restart()
    site.provider.script(*(refunds("b", n) for n in range(8)))

    with ThreadPoolExecutor(8) as pool:
        chats = list(pool.map(lambda _: Talk(site.gateway.url).send(), range(8)))

    assert sum(len(chat.calls) for chat in chats) == 1


def test_a_budget_binds_within_one_answer_and_still_lets_results_in(site):
    site.gateway.restart(agent="shipper")
    parcels = [Call("ship", {"n": n}) for n in range(3)]
    dear = Reply("Shipped.", tokens=(100_000, 0))
    site.provider.script(Reply(calls=parcels), Reply(calls=parcels[:2]), dear)

    chat = Talk(site.gateway.url).send()

    assert chat.tools == ["ship", "ship"]
    assert site.decisions(chat.run)[2] == ("ship", "block", "ceiling_held")
    refused = chat.results().send().say("More.").post()
    assert refused.json()["error"]["code"] == "ceiling_reached"


def test_a_gate_that_dies_in_mid_turn_lets_no_call_out_and_loses_no_conversation(site, monkeypatch):
    monkeypatch.setattr(gate, "PAUSES_S", (0.0,))
    site.gateway.restart()
    finish, refund = threading.Event(), refunds("MARK", 1)
    site.provider.script(Reply("Hi."), Reply("Yes.", refund.calls, until=finish), refund)
    chat = Talk(site.gateway.url, "messages").send().say("Refund me.")
    run = chat.run
    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(chat.post, stream=True)
        eventually(lambda: len(site.provider.requests) == 2)
        site.server.kill()
        finish.set()

    assert "MARK" not in sent.result().text
    assert events_of(sent.result().text)[-1]["error"]["code"] == "gate_unavailable"
    site.server.start()
    assert (chat.send().tools, chat.run) == (["refund"], run)
