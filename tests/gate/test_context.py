import pytest

from fuseone.gate.errors import InvalidError
from fuseone.gate.records import MAX_CONTEXT_BYTES
from fuseone.trail.kinds import ContentErased
from tests.support.in_memory import a_run

RIGHTS = """
rules:
  only-with-the-right:
    tools: [pay]
    when: "!('pay' in context.?rights.orValue([]))"
    then: block
"""
PAYER = {"context": {"rights": ["pay"]}}


def erase_context(run):
    run.draft.seal(ContentErased("request", ref=f"{run.id}.1.context"))
    return run


def test_a_rule_reads_what_the_integrator_knows():
    assert a_run(RIGHTS, PAYER).asks("pay").verdict == "allow"
    assert a_run(RIGHTS, {"context": {"rights": []}}).asks("pay").code == "rule_matched"


def test_a_run_without_a_context_has_an_empty_one():
    assert a_run(RIGHTS).asks("pay").code == "rule_matched"


def test_the_context_is_content_and_not_in_the_chain():
    run = a_run(RIGHTS, {"context": {"customer": "kim-marker"}})

    assert run.steps()[0].data.context.ref == "r0.1.context"
    assert not any(b"kim-marker" in step.body for step in run.steps())


@pytest.mark.parametrize("context", [[], "kim", 7, True])
def test_a_context_is_an_object(context):
    with pytest.raises(InvalidError, match="must be a JSON object"):
        a_run(RIGHTS, {"context": context})


def test_children_and_successors_inherit_it():
    parent = a_run(RIGHTS, PAYER)

    assert parent.child().child().asks("pay", {"n": 1}).verdict == "allow"
    assert parent.child(**PAYER).asks("pay", {"n": 2}).verdict == "allow"
    assert parent.successor().asks("pay", {"n": 3}).verdict == "allow"


@pytest.mark.parametrize("start", [{}, {"context": {"rights": []}}])
def test_a_child_cannot_give_itself_another(start):
    with pytest.raises(InvalidError) as refused:
        a_run(RIGHTS, start).child(**PAYER)

    assert refused.value.code == "context_inherited"


def test_an_erased_context_blocks_and_is_not_taken_for_an_empty_one():
    run = erase_context(a_run(RIGHTS, PAYER))

    for each in (run, run.child()):
        decision = each.asks("pay")
        assert (decision.verdict, decision.code) == ("block", "rule_error")
        assert "context is erased" in decision.reason
    assert run.asks("email").verdict == "allow"


def test_an_oversized_context_blocks_the_rules_that_read_it():
    run = a_run(RIGHTS, {"context": {"rights": ["pay"], "pad": "x" * MAX_CONTEXT_BYTES}})

    assert "larger than 1 MiB" in run.asks("pay").reason
    assert "larger than 1 MiB" in run.child().asks("pay").reason


def test_text_that_cel_would_cut_short_is_an_error_only_where_it_is_read():
    rule = "rules: {r: {tools: [pay], when: context.role != 'admin', then: block}}"

    assert a_run(rule, {"context": {"role": "admin\0x"}}).asks("pay").code == "rule_error"
    assert a_run(rule, {"context": {"role": "admin", "b": "\0"}}).asks("pay").verdict == "allow"


def test_a_stage_can_depend_on_the_context():
    stages = [{"name": "check", "skip_when": "context.verified"}, {"name": "act"}]

    assert a_run(start={"context": {"verified": True}}, stages=stages).state.stage == "act"
    assert a_run(start={"context": {"verified": False}}, stages=stages).state.stage == "check"


@pytest.mark.parametrize(
    "pack",
    [
        "rules: {own: {when: context.customer != 'kim', then: block}}",
        "limits: {each: {per: context.customer, max: 1, window: day}}",
    ],
)
def test_a_block_for_a_missing_key_names_the_context(pack):
    without, misspelt = a_run(pack), a_run(pack, {"context": {"custmer": "kim"}})

    assert "context.customer, and this run was started with no" in without.asks("pay").reason
    assert "context.customer, which the run must have" in misspelt.asks("pay").reason
