import pytest

from fuseone.trail.kinds import ContentErased
from tests.support.in_memory import policy_of, run_under

PLAIN = """
tools:
  get_order: {effect: read}
  refund: {effect: financial}
"""
KNOWING = """
tools:
  get_order: {effect: read, records: {order: {key: %s}}}
  refund: {effect: financial}
rules:
  own-and-paid:
    tools: [refund]
    when: >
      record('order', args.order) == null || args.amount > record('order', args.order).total
      || record('order', args.order).customer != context.customer
    then: block
"""
BY_RESULT, BY_ARGUMENT = policy_of(KNOWING % "it.id"), policy_of(KNOWING % "args.id")


def a_day(policy):
    run = run_under(policy, context={"customer": "kim"})
    run.calls("get_order", {"id": 7}, result={"id": 7, "total": 40, "customer": "kim"})
    for order, amount in ((7, 40), (7, 900), (8, 1)):
        run.asks("refund", {"order": order, "amount": amount})
    return run


@pytest.mark.parametrize("draft", [BY_RESULT, BY_ARGUMENT])
def test_a_draft_that_adds_records_sees_the_recorded_results(draft):
    report = a_day(policy_of(PLAIN)).replayed(draft)

    assert [(each.replayed.verdict, each.rule) for each in report.changes] == [
        ("block", "own-and-paid")
    ] * 2
    assert (report.unchanged, report.unknown) == (2, 0)


@pytest.mark.parametrize("draft", [None, BY_RESULT, BY_ARGUMENT])
def test_an_audit_or_an_equal_draft_changes_nothing(draft):
    run = a_day(BY_RESULT)
    run.tick().child().asks("refund", {"order": 7, "amount": 2})

    report = run.replayed(draft)

    assert (report.changes, report.unchanged) == ([], 5)


@pytest.mark.parametrize(
    ("policy", "draft", "erased", "unknown"),
    [
        (BY_RESULT, None, "result", 2),
        (BY_RESULT, None, "context", 1),
        (BY_RESULT, BY_RESULT, "result", 2),
        (BY_RESULT, BY_ARGUMENT, "result", 3),
        (policy_of(PLAIN), BY_RESULT, "result", 3),
    ],
)
def test_what_rests_on_erased_content_is_unknown_and_not_a_change(policy, draft, erased, unknown):
    report = a_day(policy).replayed(draft, erased=erased)

    assert report.changes == []
    assert report.unknown >= unknown
    assert report.unchanged >= 1


def test_a_block_for_an_erased_record_follows_the_policy():
    run = a_day(BY_RESULT)
    run.draft.seal(ContentErased("request", ref=run.steps("tool_answered")[0].data.result.ref))
    assert run.asks("refund", {"order": 7, "amount": 1}).code == "rule_error"

    report = run.replayed(erased="result")

    assert (report.changes, report.unknown, report.unchanged) == ([], 2, 3)
