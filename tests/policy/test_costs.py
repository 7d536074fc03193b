"""A condition's work is bounded by the sizes of what it reads, and its answers are CEL's own."""

from contextvars import copy_context
from dataclasses import replace
from types import SimpleNamespace

import pytest

from fuseone.api.offloading import ON_THE_LOOP_US
from fuseone.policy.arithmetic import AS_FIRST_RELEASED
from fuseone.policy.programs import FAILED
from fuseone.trail.effort import TooHeavyError, allowance_us
from tests.policy.test_conditions import SEEN, condition

TEXT, MANY = "a" * 30_000, list(range(3000))


def evaluate(source, variable=None, setting=None, **args):
    """The condition's answer, and the cause if it has none."""
    content = SimpleNamespace(cause=None)

    def run():
        if variable:
            variable.set(setting)
        return condition(source).value(replace(SEEN, args=args, content=content))

    answer = copy_context().run(run)
    return content.cause or ("failed" if answer is FAILED else answer)


@pytest.mark.parametrize(
    ("source", "args"),
    [
        ("args.s.replace('a', args.s) == ''", {"s": TEXT}),
        ("args.s.replace('', args.s) == '' || true", {"s": TEXT}),
        ("args.s.split('').join(args.s) == ''", {"s": TEXT}),
        (
            "args.s.replace('a', args.s).replace('a', args.s).replace('a', args.s) == ''",
            {"s": "a" * 99},
        ),
        ("[args.s]" + ".map(a, a + a + a + a + a + a + a + a)" * 5 + " == []", {"s": TEXT}),
        ("'%s'.format([args.l.map(x, args.s)]) == ''", {"s": TEXT, "l": MANY}),
        ("args.l.all(x, args.m != [x])", {"l": MANY * 3, "m": MANY * 30}),
        ("args.s.contains(args.t)", {"s": TEXT * 70, "t": TEXT * 35 + "b"}),
    ],
)
def test_what_multiplies_its_input_is_refused_with_a_cause(source, args):
    assert evaluate(source, **args) == "too_costly"


@pytest.mark.parametrize(
    ("source", "args"),
    [
        ("args.s.replace('{x}', args.t).size() == 60000", {"s": TEXT + "{x}", "t": TEXT}),
        ("args.s.replace('a', 'bb').contains(args.t)", {"s": TEXT * 100, "t": "bbb"}),
        ("args.l.map(x, x + 1).filter(x, x > 8999) == [9000]", {"l": list(range(9000))[-4000:]}),
        ("args.l.all(x, x in args.m)", {"l": MANY, "m": MANY}),
        (
            "args.l.map(x, args.m[string(x)]).size() == 3000",
            {"l": MANY, "m": {str(n): n for n in MANY}},
        ),
    ],
)
def test_honest_work_on_large_values_gets_its_answer(source, args):
    assert evaluate(source, **args) is True


@pytest.mark.parametrize(
    "source",
    [
        "args.s.replace('', '-') == '-é-a-a-'",
        "args.s.replace('a', 'b', 1) == 'éba' && args.s.replace('a', 'b', 0) == args.s",
        "args.s.replace('a', 'b', -3) == 'ébb'",
        "args.s.split('').join() == args.s && [].join('-') == '' && ['a', 'b'].join('-') == 'a-b'",
        "args.l.join() == ''",
        "args.l.replace('a', 'b') == ''",
        "args.l.map(x, x > 297, x * 2) == [596, 598]",
        "args.m.filter(key, args.m[key] == 7) == ['7']",
        "args.l.map(x, [x].map(y, y + 0.5))[299] == [299.5]",
        "args.l.filter(x, x.name == 1) == []",
        "args.s.filter(x, true) == args.l",
    ],
)
def test_the_bounded_forms_answer_as_cel_itself_does(source):
    args = {"s": "éaa", "l": MANY[:300], "m": {str(n): n for n in range(300)}}

    assert evaluate(source, **args) == evaluate(source, AS_FIRST_RELEASED, True, **args) != False  # noqa: E712


def test_a_decision_of_the_first_release_is_made_again_without_the_limits():
    source, args = "args.s.contains(args.t)", {"s": TEXT * 40, "t": TEXT * 40}

    assert evaluate(source, **args) == "too_costly"
    assert evaluate(source, AS_FIRST_RELEASED, True, **args) is True


@pytest.mark.parametrize(
    ("source", "small", "heavy"),
    [
        ("args.s.replace('a', args.s) != '' || true", {"s": "aaa"}, {"s": "a" * 2000}),
        ("args.l.all(x, x in args.l)", {"l": MANY[:20]}, {"l": MANY[:1000]}),
        ("args.l.filter(x, x >= 0) != []", {"l": MANY[:20]}, {"l": MANY[:1000]}),
        ("args.l.all(x, x.all(y, y in x))", {"l": [MANY[:9]] * 3}, {"l": [MANY[:1000]]}),
        ("[args.l].exists(l, l.all(x, x in l))", {"l": MANY[:20]}, {"l": MANY[:1000]}),
        ("args.l.all(x, x.matches('^a+$'))", {"l": ["a"] * 5}, {"l": ["a"] * 100}),
        ("args.s.matches(args.t)", {"s": "a", "t": "a"}, {"s": "a" * 1000, "t": "a"}),
        ("args.s.indexOf(args.t) < 0", {"s": "a", "t": "b"}, {"s": TEXT, "t": TEXT[:9000] + "b"}),
        ("!detects(args, 'link') || true", {"s": "a b"}, {"s": "a " * 30_000}),
    ],
)
def test_heavy_work_leaves_the_event_loop_and_ordinary_work_stays(source, small, heavy):
    assert evaluate(source, allowance_us, ON_THE_LOOP_US, **small) is True
    with pytest.raises(TooHeavyError):
        evaluate(source, allowance_us, ON_THE_LOOP_US, **heavy)
