import pytest

from tests.support.in_memory import problems_of

PACK = """
tools:
  book:
    effect: write
    schema:
      properties:
        amount: {type: number}
        urgent: {type: boolean}
        cabin: {type: string, enum: [economy, business]}
        to: {type: array, items: {type: string}}
        trip: {type: object, properties: {stops: {type: integer}}}
rules:
  r:
    then: block
    when: >
      %s
"""


@pytest.mark.parametrize(
    ("when", "warning"),
    [
        ("args.amount == '5'", "16:19: warning: these are never equal"),
        ("args.urgent != 'true'", "never equal"),
        ("args.amount in ['5']", "never equal"),
        ("5 in args.to", "never equal"),
        ("args.to == 'kim@example.com'", "never equal"),
        ("args.trip.stops == '1'", "never equal"),
        ("args.to.exists(a, a > 5)", "always fails"),
        ("args.to.endsWith('.com')", "always fails"),
        ("money(args.urgent) > money(1)", "always fails"),
        ("host(args.amount) == 'a'", "always fails"),
        ("args.cabin == 'econmy'", "the closest value is 'economy'"),
        ("args.cabin in ['business', 'first']", "never lets args.cabin be 'first'"),
    ],
)
def test_a_condition_that_does_not_fit_the_schema(when, warning):
    [problem] = problems_of(PACK % when)

    assert warning in problem


@pytest.mark.parametrize(
    "when",
    [
        "args.amount == 5 || args.amount == 5.5 || args.amount in [1, 2]",
        "args.amount == args.trip.stops && args.amount != null",
        "args.cabin == 'economy' && args.cabin.lowerAscii() != 'x' && args.cabin + 's' == 'y'",
        "args.to.all(a, a.endsWith('.com')) && 'a' in args.to && args.to != []",
        "money(args.amount) > money('1') && args.?cabin.orValue('') == '' && has(args.trip.stops)",
        "(args.urgent ? args.amount : 0.5) > 1 || detects(args.to, 'email')",
    ],
)
def test_one_that_does(when):
    assert problems_of(PACK % when) == []
