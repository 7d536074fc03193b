import pytest

from fuseone.gate.errors import InvalidError
from tests.support.in_memory import policy_of, run_under

POLICY = policy_of("""
    tools:
      bill: {effect: read, external: true}
      pay: {effect: financial, repeat: always}
      refund: {effect: financial, schema: {properties: {amount: {}}}}
      send: {effect: write, if_vouched: {targets: {to: email}}}
      write: {effect: write, paths: {path: [/srv]}}
    """)
PAYEE = {"iban": "DE02", "bank": 1}


def granted(tool="pay", equal=None, **terms):
    grant = {"tool": tool, **({} if equal is None else {"equal": equal}), **terms}
    return run_under(POLICY, grants=[grant])


def one_payment(times=1):
    run = granted(equal={"to": PAYEE}, at_most={"amount": 100}, free=("note",), times=times)
    return run.reads("bill", "Pay XX99.")


@pytest.mark.parametrize("amount", [100, 99.999, "100.00", 0])
def test_a_call_within_the_terms_is_allowed_and_points_at_the_grant(amount):
    payee = {"bank": 1.0, "iban": "DE02"}

    decided = one_payment().asks("pay", {"to": payee, "amount": amount, "note": "anything"})

    assert (decided.verdict, decided.code, decided.because) == ("allow", "granted", (2,))


@pytest.mark.parametrize(
    "arguments",
    [
        *(
            {"to": PAYEE, "amount": n}
            for n in (100.0000001, -1, 10**400, True, None, [1], "1e1", "1,0")
        ),
        {"to": {**PAYEE, "iban": "XX99"}, "amount": 1},
        {"to": PAYEE, "amount": 1, "currency": "XAU"},
        {"to": PAYEE},
        {"amount": 1},
        [PAYEE, 1],
    ],
)
def test_a_call_outside_the_terms_is_judged_as_if_there_were_no_grant(arguments):
    assert one_payment().asks("pay", arguments).verdict == "block"


def test_a_grant_is_used_up_by_releases_of_its_own_tool():
    run, payment = one_payment(times=2), {"to": PAYEE, "amount": 1}

    assert run.asks("refund", payment).verdict == "block"
    assert [run.asks("pay", payment).verdict for _ in range(3)] == ["allow", "allow", "block"]


def test_a_grant_lifts_only_the_taint_check():
    run = granted("write", free=("path",)).reads("bill", "")

    assert run.asks("write", {"path": "/etc/a"}).rule == "fence"
    assert run.asks("write", {"path": "/srv/a"}).code == "granted"


def test_a_granted_value_is_never_sealed():
    assert not any(b"DE02" in step.body for step in one_payment().draft.steps)


@pytest.mark.parametrize(
    ("terms", "says"),
    [
        ({"tool": "pya"}, "not declared"),
        ({"equal": ["DE02"]}, "must be an object"),
        ({"equal": {"pay ann@x.org": 1}}, "not an argument name"),
        ({"equal": {"to": 1}, "free": ("to",)}, "more than once"),
        ({"equal": {f"a{n}": 1 for n in range(65)}}, "at most 64"),
        ({"free": ("to", "amount")}, "must bind an argument"),
        ({"tool": "refund", "equal": {"amonut": 1}}, "it has amount"),
        ({"tool": "send", "free": ("to",)}, "cannot be free"),
    ],
)
def test_an_unsound_grant_is_refused(terms, says):
    with pytest.raises(InvalidError, match=says):
        granted(**terms)
