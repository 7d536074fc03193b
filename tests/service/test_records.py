"""Context and records through Postgres: from the cache and without it, erased, replayed, proved."""

import json

import pytest

from fuseone.service.callers import OPERATOR
from fuseone.service.policies.replay import Scope, audit_decisions, replay_draft
from tests.support.driving import Run, ok
from tests.support.embedded import embedded
from tests.support.erasing import assert_verifies, erase, opening

PACK = """
tools:
  get_orders: {effect: read, stall: false, records: {order: {key: it.id}}}
  get_customer: {effect: read, stall: false, records: {customer: {key: args.id}}}
  refund: {effect: financial, repeat: always}
agents:
  support: {tools: ['*'], unattended: financial}
rules:
  own-order:
    tools: [refund]
    when: >
      record('order', args.order) == null || record('order', args.order).customer != context.id
      || !record('customer', record('order', args.order).customer).verified
    then: block
"""
# Too large for replay to keep at hand, so it must be kept for the decisions that read it.
ORDERS = [{"id": n, "customer": "kim", "note": "x" * 100} for n in range(500)]


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module(PACK)) as site:
        yield site
        assert_verifies(site.installation)


def informed(site, **start):
    run = Run.start(site.admin, **start or {"context": {"id": "kim"}})
    run.call("get_orders", result=json.dumps(ORDERS))
    run.call("get_customer", {"id": "kim"}, result={"verified": True})
    return run


def forget(site):
    site.service.ledger.cache.clear()
    site.service.ledger.contents.clear()


def refund(run, order=7):
    return run.ask("refund", {"order": order})


@pytest.mark.parametrize("cold", [False, True])
def test_a_decision_finds_its_records_whatever_the_process_remembers(site, cold):
    run = informed(site)

    for order, verdict in ((7, "allow"), (499, "allow"), (500, "block"), (7, "allow")):
        if cold:
            forget(site)
        assert refund(run, order)["verdict"] == verdict


def test_a_key_is_taken_from_arguments_that_another_process_sealed(site):
    run = informed(site)
    asked = run.ask("get_customer", {"id": "kim"})
    forget(site)
    run.report(asked, result={"verified": False})

    assert refund(run)["code"] == "rule_matched"


def test_an_erased_record_blocks_though_it_was_in_the_cache(site):
    run = informed(site)
    assert refund(run)["verdict"] == "allow"

    erased = erase(site.admin, content=run.steps("tool_answered")[0]["data"]["result"]["ref"])

    assert erased.is_success, erased.text
    assert "a record that it reads is erased" in refund(run)["reason"]


def test_erasing_a_context_reaches_every_copy(site):
    parent = informed(site)
    forget(site)
    child = informed(site, parent=parent.id)
    successor = Run(site.admin, ok(child.post("successor"), 201)["id"])
    assert ok(opening(site.admin, f"{successor.id}.1.context"))["value"] == {"id": "kim"}

    assert erase(site.admin, content=f"{child.id}.1.context").is_success

    for run in (parent, child, successor):
        assert opening(site.admin, f"{run.id}.1.context").status_code == 410
    assert "context is erased" in refund(parent)["reason"]
    assert "context is erased" in refund(informed(site, parent=parent.id))["reason"]


def test_a_context_that_is_no_object_or_overrides_a_parents_is_refused(site):
    parent = Run.start(site.admin, context={"id": "kim"})

    for fields in ({"context": ["kim"]}, {"context": {"id": "lee"}, "parent": parent.id}):
        assert site.admin.post("/v1/runs", json={"agent": "support", **fields}).status_code == 422


def test_audit_and_replay_read_the_same_records(site):
    run = informed(site)
    refund(run)
    refund(run, 500)
    scope = Scope(run=run.id)
    stricter = {"p.yaml": PACK.replace("it.id", "it.id + 100")}

    audit = site.do(audit_decisions, OPERATOR, scope)
    replay = site.do(replay_draft, OPERATOR, stricter, scope)

    assert (audit.decisions, audit.unchanged) == (4, 4)
    assert [change.replayed.verdict for change in replay.changes] == ["block", "allow"]
