import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuseone.policy.conditions import ConditionContext
from fuseone.policy.loading import PackError, compile_pack
from fuseone.policy.projection import Projection

SPEND = {"cost_micros": 1_500_000, "held_micros": 250_000}
SPEND |= {"tokens": 9, "turns": 2, "calls": 3, "steps": 12}
SEEN = ConditionContext(
    "support", "triage", "p1", True, ("pii",), SPEND, 1_893_999_600_000, {"refund": 2}, {}, "refund"
)
TOOLS = "tools: {refund: {effect: financial}, look-up: {effect: read}}\n"


def condition(source):
    text = f"{TOOLS}rules:\n  r:\n    then: block\n    when: {json.dumps(source)}"
    return compile_pack({"p.yaml": text}).rules["r"].when


def holds(source, **args):
    return condition(source).holds(replace(SEEN, args=args))


@pytest.mark.parametrize(
    "source",
    [
        "agent == 'support' && stage == 'triage' && caller == 'p1' && tool == 'refund'",
        "tainted && 'pii' in labels",
        "spend.cost > 1 && spend.cost == 1.5 && spend.held == 0.25",
        "[spend.tokens, spend.turns, spend.calls, spend.steps] == [9, 2, 3, 12]",
        "called.refund == 2 && called['look-up'] == 0 && answered.refund == 0",
        "called[tool] == 2 && called.all(name, answered[name] == 0)",
        "now.getHours('Europe/Berlin') == 8",
        "now - duration('7h') == timestamp('2030-01-07T00:00:00Z')",
    ],
)
def test_a_condition_sees_the_run(source):
    assert holds(source) is True
    assert holds(f"!({source})") is False


@pytest.mark.parametrize(
    ("amount", "over"), [(100, False), (100.01, True), (101, True), (-1, False)]
)
@pytest.mark.parametrize("source", ["args.n > 100", "args.n > 100.0", "args.n * 0.5 + 1 > 51"])
def test_whole_and_fractional_numbers_are_one_kind(source, amount, over):
    assert holds(source, n=amount) is over


def test_division_keeps_its_remainder():
    assert holds("args.total / args.count > 10", total=21, count=2) is True


def test_large_integers_stay_apart():
    assert holds("args.id == 9007199254740993", id=9007199254740992) is False


@pytest.mark.parametrize("amount", ["lots", "500", None, True, [500], {}, 2**64, 10**400, "\ud800"])
def test_an_amount_that_is_no_number_is_an_error(amount):
    assert holds("args.amount > 100", amount=amount) is None


@pytest.mark.parametrize("args", [{}, None, [], "text", 5])
def test_a_missing_amount_is_an_error(args):
    assert condition("args.amount > 100").holds(replace(SEEN, args=args)) is None


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("args.v.contains('DROP')", "select 1\0; DROP"),
        ("args.v != 'safe'", "safe\0 and more"),
        ("args.v.exists(x, x.endsWith('.sh'))", ["a\0.sh"]),
        ("args.v.all(k, k == 'to')", {"to\0": 1}),
        ("size(args.v) > 1", "x\ud835"),
        ("double(args.v) > 100", "NaN"),
        ("args.v * args.v - args.v * args.v > 100", 1e300),
        ("args.v * args.v > 100", 2**62),
        ("100 / args.v > 1", 0),
        ("args.v", "yes"),
    ],
)
def test_what_cel_would_misread_is_an_error_and_never_false(source, value):
    assert holds(source, v=value) is None


def test_an_odd_argument_that_is_not_read_does_no_harm():
    odd = {"note": "\0\ud800", "id": 10**30}
    assert holds("args.order.total > 100", order={"total": 5, **odd}, **odd) is False
    assert holds("'cc' in args || has(args.bcc)", **odd) is False
    assert holds("tool == 'other' && args.note == ''", **odd) is False


def test_only_what_is_read_is_handed_to_cel():
    paths = [each.path for each in condition("args.a.b > 1 && args['c'].size() > 1").readings]
    given = {"a": {"b": 1, "large": [0]}, "c": {"whole": 1}, "large": [0]}
    assert Projection(paths, loops=False)(given) == {"a": {"b": 1}, "c": {"whole": 1}}


@pytest.mark.parametrize(
    "source",
    [
        "args[args.k] == 2",
        "args['a' + 'b'] == 2",
        "'a' + 'b' in args",
        "args['\\x61b'] == 2",
        ".args.ab == 2",
        "args.size() == 3",
        "args.exists(key, key == 'ab')",
        "args.?ab.orValue(0) == 2 && args[?'k'].hasValue()",
        "args.args.args == 1 // args.k",
        "'''args''' != \"it's\" && args.ab == 2",
    ],
)
def test_every_way_to_reach_an_argument_finds_it(source):
    assert holds(source, ab=2, k="ab", args={"args": 1}) is True


def test_evaluation_is_bounded():
    assert holds("args.v.all(x, x == 1)", v=[1] * 9_999) is True
    assert holds("args.v.all(x, args.v.all(y, x == y))", v=[1] * 101) is None
    assert holds("size(args.v) > 0", v=[1] * 100_001) is None
    assert holds("args.v.exists(x, args.s.contains(x))", v=["y"] * 2000, s="x" * 10**6) is None


NUMBERS = st.sampled_from(["1", "7", "2.5", "1e-1", "args.n", "-3", "-args.n"])
SUMS = st.recursive(
    NUMBERS,
    lambda inner: (
        st.builds("{}{}{}".format, inner, st.sampled_from([" - ", *"+*/"]), inner)
        | inner.map("({})".format)
    ),
    max_leaves=8,
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(SUMS)
def test_rewritten_arithmetic_agrees_with_python(source):
    try:
        value = eval(source.replace("args.n", "4"))
    except ZeroDivisionError:
        assert holds(f"{source} > 0", n=4) is None
    else:
        assert holds(f"{source} == {value!r}", n=4) is True


@pytest.mark.parametrize(
    "when",
    [
        "(args.n / 2) % 2 == 0",
        "args.f % 2 == 0 && 7.5 % 2 == 1.5 && args.n % 2.5 == 0.5",
        "-7 % 2 == -1 && 7 % -2 == 1 && 7u % 2u == 1u",
        "9007199254740993 % 2 == 1",
        "'abcdefgh'.substring(args.n / 2) == 'efgh'",
    ],
)
def test_a_remainder_and_a_quotient_take_either_kind_of_number(when):
    assert holds(when, n=8, f=8.0) is True


def test_a_remainder_by_zero_fails():
    assert holds("args.n % args.z == 0", n=8, z=0) is None
    assert holds("args.n % args.z == 0", n=8.5, z=0) is None


def test_other_operands_keep_their_meaning():
    assert holds("'a' + args.s == 'ab' && [1] + [2] == [1, 2] && 2 * 7 % 4 + 1 == 3", s="b") is True
    assert holds("args.l[1 + 0] == (true ? 1 + 1 : 0) && {'k': 1 + 1}.k == 2", l=[0, 2]) is True


@pytest.mark.parametrize(
    ("when", "problem"),
    [
        ("args.a = 1", "5:18: the condition does not parse"),
        ("1 + 2 > 0 && taintd", "5:24: the condition has no 'taintd'\n  hint: the closest name is"),
        ("'spend.cots > 1'", "the closest name is 'spend.cost'"),
        ("tool * 2 > 1", "5:16: type error in the condition: '*' does not apply to (string, int)"),
        ("tool == 'é' &&\xa0true", "'\\xa0' is not CEL"),
        ("size(tool)", "5:11: the condition gives int, not true or false"),
        ("called.refnud > 1", "5:18: tool 'refnud' is not declared"),
        (">\n      tainted &&\n      tool > 1", "7:12: type error"),
        ("(" * 300 + "true" + ")" * 300, "does not parse"),
        ("true || " * 3000 + "true", "at most 20000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_condition_is_refused_at_its_place(when, problem):
    with pytest.raises(PackError) as refused:
        compile_pack({"p.yaml": f"{TOOLS}rules:\n  r:\n    then: block\n    when: {when}"})
    assert problem in str(refused.value)


def test_a_stage_sees_no_call():
    with pytest.raises(PackError, match="sees no call"):
        compile_pack({"p.yaml": "agents: {a: {stages: [{name: s, stops_when: args.done}]}}"})


@pytest.mark.parametrize(
    ("args", "cleared"),
    [
        ({"a": 1, "b": False}, 3),
        ({"a": 2, "b": False}, 0),
        ({"b": False}, 0),
        ({"a": 1, "b": 0}, 0),
    ],
)
def test_a_screen_clears_conditions_only_where_none_holds_or_fails(args, cleared):
    sources = ["args.a > 1 // a comment", "args.b", "tainted ? called.refund > 2 : true"]
    rules = {f"r{n}": {"then": "block", "when": when} for n, when in enumerate(sources)}
    policy = compile_pack({"t.yaml": TOOLS, "r.yaml": json.dumps({"rules": rules})})
    assert len(policy.screens["refund"].cleared(replace(SEEN, args=args))) == cleared
