import json

import pytest

from fuseone.gate.records import MAX_LOOKUPS, MAX_RECORDS, MAX_RESULT_BYTES
from fuseone.trail.kinds import ContentErased
from tests.support.in_memory import policy_of, problems_of, run_under

TOOLS = """
tools:
  get_order: {effect: read, stall: false, records: {order: {key: it.id}}}
  list_orders: {effect: read, stall: false, records: {order: {key: it.id, within: page.orders}}}
  get_total: {effect: read, stall: false, records: {order: {key: args.id}}}
  amend: {effect: write, records: {order: {key: it.id}}}
  refund: {effect: financial, repeat: always}
"""
RULES = """
rules:
  only-what-was-paid:
    tools: [refund]
    when: >
      record('order', args.order) == null
      || money(args.amount) > money(record('order', args.order).total)
    then: block
"""
POLICY = policy_of(TOOLS + RULES)
ORDER = {"id": 7, "total": "40.00"}


def refunds(run, amount=40, order=7):
    return run.asks("refund", {"order": order, "amount": amount})


def read(result=ORDER, tool="get_order", **report):
    return run_under(POLICY).calls(tool, result=result, **report)


def test_a_refund_is_held_to_the_order_that_was_read():
    run = read().calls("get_order", result={"id": 8, "total": 5})

    assert refunds(run, 40).verdict == "allow"
    assert refunds(run, "40.01").code == "rule_matched"
    assert refunds(run, 40, order=8).code == "rule_matched"
    assert refunds(run, 1, order=9).code == "rule_matched"


def test_a_decision_names_the_results_that_it_rested_on():
    run = read()
    [answered] = run.steps("tool_answered")

    assert refunds(run, 41).because == (answered.seq,)
    assert refunds(run, 40).verdict == "allow"
    assert run.steps("gate_decided")[-1].data.records == (answered.seq,)


@pytest.mark.parametrize("key", [7, 7.0, "7"])
def test_keys_compare_as_text(key):
    assert refunds(read(), order=key).verdict == "allow"
    assert refunds(read({"id": key, "total": 40})).verdict == "allow"


def test_the_latest_record_wins_whichever_tool_gave_it():
    run = read().calls("amend", result={"id": 7, "total": 10})

    assert [refunds(run, amount).verdict for amount in (10, 11)] == ["allow", "block"]


def text(value):
    return {"type": "text", "text": json.dumps(value)}


@pytest.mark.parametrize(
    "result",
    [
        json.dumps(ORDER),
        f"\ufeff\n {json.dumps([ORDER])}",
        [[{"id": 1}, None, "x"], [[ORDER]]],
        [text(ORDER)],
        {"content": [{"type": "text", "text": "Found:"}, text(ORDER)], "isError": False},
        {"content": [text(ORDER)], "structuredContent": ORDER},
        {"content": [text(ORDER)], "structuredContent": {"result": json.dumps(ORDER)}},
        {**ORDER, "content": [text({"id": 7, "total": 0})]},
    ],
)
def test_records_are_found_however_the_result_is_wrapped(result):
    assert refunds(read(result)).verdict == "allow"


def test_within_leads_through_objects_and_lists():
    page = {"page": [{"orders": [[ORDER]]}, {"orders": None}]}

    assert refunds(read(page, "list_orders")).verdict == "allow"
    assert refunds(read({"content": [text(page)]}, "list_orders")).verdict == "allow"


def test_a_star_stands_for_every_member_of_an_object():
    policy = policy_of(TOOLS.replace("page.orders", "'*'") + RULES)
    run = run_under(policy).calls("list_orders", result={"first": {"id": 1}, "second": ORDER})

    assert refunds(run).verdict == "allow"


@pytest.mark.parametrize(
    "report",
    [
        {"error": {"message": ORDER}},
        {"result": ORDER, "external": True},
        {"result": {"content": [text(ORDER)], "isError": True}},
        {"result": [json.dumps(ORDER)]},
        {"result": {"note": json.dumps(ORDER)}},
        {"result": "Error: no such order"},
    ],
)
def test_what_gives_no_record(report):
    run = run_under(POLICY).calls("get_order", **report)

    assert run.state.record_kinds == {}


def test_a_key_can_come_from_the_arguments():
    run = run_under(POLICY).calls("get_total", {"id": "7"}, result={"total": 40})

    assert refunds(run).verdict == "allow"


def test_children_and_successors_start_with_none():
    run = read()

    assert refunds(run.child()).code == refunds(run.successor()).code == "rule_matched"


def test_an_erased_record_blocks_and_an_older_one_does_not_stand_in():
    run = read().calls("get_order", result=ORDER)
    run.draft.seal(ContentErased("request", ref=run.steps("tool_answered")[-1].data.result.ref))

    assert refunds(run).code == "rule_error"
    assert "is erased" in refunds(run).reason
    assert refunds(run.calls("get_order", result=ORDER)).verdict == "allow"


@pytest.mark.parametrize(
    ("report", "why"),
    [
        ({"result": {"id": 7, "total": 1, "pad": "x" * MAX_RESULT_BYTES}}, "too large"),
        ({"result": [{"id": 7}] * (MAX_RECORDS + 1)}, "too large"),
        ({"result": '{"id": 7, "tot', "truncated": True}, "cut short"),
        ({"result": {"id": 7, "total": "400\0"}}, "NUL"),
    ],
)
def test_a_record_that_cannot_be_read_blocks_until_it_is_read_again(report, why):
    run = read().calls("get_order", **report)

    decision = refunds(run)
    assert (decision.code, why in decision.reason) == ("rule_error", True)
    assert refunds(run.calls("get_order", result=ORDER)).verdict == "allow"


def test_an_oversized_result_whose_key_is_known_spoils_only_that_record():
    run = read().calls("get_total", {"id": 8}, result="x" * MAX_RESULT_BYTES)

    assert [refunds(run, order=id).code for id in (7, 8)] == ["allowed", "rule_error"]


def test_a_field_that_no_condition_reads_may_hold_anything():
    assert refunds(read({**ORDER, "note": "\0\ud800", "n": 2**70})).verdict == "allow"


def test_an_unreadable_record_is_not_absorbed_by_the_rest_of_the_condition():
    rule = "rules: {r: {tools: [refund], when: \"record('order', 7).x && false\", then: block}}"
    run = run_under(policy_of(TOOLS + rule)).calls("get_order", result="{", truncated=True)

    assert refunds(run).code == "rule_error"


def test_one_decision_reads_a_bounded_number_of_records():
    when = "args.ids.exists(id, record('order', id) == null)"
    rule = f'rules: {{r: {{tools: [refund], when: "{when}", then: block}}}}'
    ids = list(range(MAX_LOOKUPS + 1))
    run = run_under(policy_of(TOOLS + rule)).calls("get_order", result=[{"id": id} for id in ids])

    assert run.asks("refund", {"ids": ids[:-1]}).verdict == "allow"
    assert "more than 256 records" in run.asks("refund", {"ids": ids}).reason


def test_keys_are_sealed_only_as_digests():
    run = read({"id": "kim-marker"})

    assert run.state.record_kinds
    assert not any(b"kim-marker" in step.body for step in run.steps())


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        (
            "rules: {r: {tools: refund, when: \"record('ordre', 1) == null\", then: block}}",
            "8:42: the kind of record 'ordre' is not declared\n  hint: the closest kind is 'order'",
        ),
        ("rules: {r: {when: 'record(args.k, 1) == null', then: block}}", "written in quotes"),
        (
            "rules: {r: {when: \"record('order', 1) == null\", then: block, immediate: true}}",
            "an immediate rule cannot use record",
        ),
        (
            "  web: {effect: read, external: true, records: {order: {key: it.id}}}",
            "come from the external tool 'web' and also from 'get_order'",
        ),
        ("  a: {effect: read, records: {order: {within: x}}}", "a record needs a 'key'"),
        ("  a: {effect: read, records: {order: it.id}}", "write it as order: {key: it.id}"),
        ("  a: {effect: read, records: {order: {key: id}}}", "a key sees `it`"),
        ("  a: {effect: read, records: {order: {key: context.id}}}", "has no 'context'"),
        ("  a: {effect: read, records: {My Order: {key: it.id}}}", "is not a kind of record"),
        ("  a: {effect: read, records: {o: {key: \"record('o', 1)\"}}}", "cannot use record"),
    ],
)
def test_check_refuses(more, problem):
    [found] = [each for each in problems_of(TOOLS + more) if "warning" not in each]

    assert problem in found
