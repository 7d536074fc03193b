import pytest

from fuseone.policy.detectors import DETECTORS, MAX_BYTES
from tests.support.in_memory import policy_of, problems_of, run_under

PACK = "tools: {t: {effect: read}}\nrules:\n  r:\n    then: block\n    when: >\n      %s\n"


def holds(when, **arguments):
    code = run_under(policy_of(PACK % when)).asks("t", arguments).code
    return {"rule_matched": True, "allowed": False, "rule_error": None}[code]


@pytest.mark.parametrize(
    ("a", "b"), [("19.99", 19.99), (5, "5.000"), (0.1 + 0.2, "0.3"), ("-.5", -0.5), (1e9, 10**9)]
)
def test_money_is_exact_however_it_is_written(a, b):
    assert holds("money(args.a) == money(args.b)", a=a, b=b)


def test_money_adds_up_exactly_and_never_rounds_an_excess_away():
    assert holds("money(0.1) + money('0.2') == money(0.3) && money(10) * 3 / 2 == money(15)")
    assert holds("money(args.a) > money(50)", a="50.0000001")


@pytest.mark.parametrize("a", ["", "1,000", "$5", "1e3", "NaN", " 5", "\u0665", True, None, 1e300])
def test_what_is_no_amount_is_an_error(a):
    assert holds("money(args.a) > money(0)", a=a) is None


@pytest.mark.parametrize(
    "when",
    [
        "money(args.a) > 5000",
        "5000 <= (money(args.a))",
        "money(args.a) == args.b",
        "money(args.a) > context.limit",
        "money(args.a) + 5 > money(1)",
        "money(args.a) * 2 > spend.cost",
        "money(args.a) in [5, 10]",
        "-money(args.a) < 0",
        "(tainted ? money(1) : money(2)) > 5",
        "args.l.all(x, money(x.price) > 5)",
        "double(money(args.a)) > 5.0",
        "money(money(args.a)) > money(1)",
    ],
)
def test_check_refuses_money_against_a_plain_number(when):
    [problem] = problems_of(PACK % when)

    assert "money is in millionths" in problem
    assert "money(5000)" in problem


@pytest.mark.parametrize(
    "when",
    [
        "money(args.a) > money(5000) && args.n > 5",
        "money(args.a) * args.n <= money(args.b) / 2",
        "money(args.a) / money(args.b) > 0.5",
        "money(args.a * 2) in [money(5), money(10)]",
        "args.l.map(x, money(x)).exists(m, m > money(5))",
        "size(args.l.filter(x, money(x) > money(5))) > 2",
        "money(args.a) > (args.n > 1 ? money(1) : money(2))",
        "args.money > 5 && args.l.exists(record, record.money == 1)",
    ],
)
def test_check_accepts(when):
    assert problems_of(PACK % when) == []


@pytest.mark.parametrize(
    ("url", "answer"),
    [
        ("https://Docs.Example.com./a?b#c", True),
        ("docs.example.com:8443/a", True),
        ("https://docs.example.com.evil.test/", False),
        ("https://evil.test/docs.example.com", False),
        ("https://docs.example.com@evil.test/", None),
        ("https://docs.example.com\\@evil.test/", None),
        ("file://docs.example.com/etc", None),
        (7, None),
    ],
)
def test_host_reads_as_a_fence_does(url, answer):
    assert holds("host(args.url) == 'docs.example.com'", url=url) is answer


FOUND = {
    "card": [
        "4111111111111111",
        "pay with 4111 1111 1111 1111 12 27.",
        "5555-5555-5555-4444",
        "order 2024 3782 822463 10005",
        "card_4111111111111111",
        "\uff14111\u00a01111\u200b 1111 1111",
    ],
    "iban": ["DE89370400440532013000", "to gb29 nwbk 6016 1331 9268 19 by Friday"],
    "email": ["Write to <kim.lee+a@mail.example.co.uk>.", "zoë@bücher.example"],
    "secret": [
        "key=AKIA" + "IOSFODNN7EXAMPLE",
        "ghp_" + "a1" * 18,
        "-----BEGIN RSA " + "PRIVATE KEY-----",
        "sk-ant-api03-" + "x7" * 40,
        "glpat-" + "b2" * 10,
        "postgres://app:" + "hunter2@db/app",
    ],
}
CHECKED = {what: DETECTORS[what] for what in FOUND}
HARMLESS = [
    "1766736000005 1766736000000004 1766736000000000008 20261226083001 2026-12-26 08:30:01",
    "4111111111111112 0000000000000000 0.4111111111111111 +49 151 2345 6789",
    "41111111-1111-1111-8111-411111111111",
    "DE89370400440532013001 AB12CDEF",
    "9b74c9897bac770ffc029102a200c5de9b74c989 logo@2x.png react@18.2.0 @kim",
    "The password is in the vault; see https://example.com:8443/a@b",
]


@pytest.mark.parametrize(("what", "text"), [(w, text) for w in FOUND for text in FOUND[w]])
def test_detects_finds(what, text):
    assert [name for name, found in CHECKED.items() if found(text)] == [what]


@pytest.mark.parametrize("text", HARMLESS)
def test_detects_passes_over(text):
    assert not any(found(text) for found in CHECKED.values())


def test_detects_looks_at_every_string_key_and_whole_number():
    when = "detects(args, 'card')"

    assert holds(when, a=[{"b": ["4111111111111111"]}])
    assert holds(when, a={"4111111111111111": None})
    assert holds(when, a=4111111111111111)
    assert holds(when, a=["4111 1111", "1111 1111"], b=None) is False


def test_a_link_is_whatever_vouching_takes_for_one():
    assert holds("detects(args.a, 'link')", a="see evil\u3002example")
    assert holds("detects(args.a, 'link')", a="See notes.txt. Thanks!") is False


def test_more_text_than_it_can_search_is_an_error():
    assert holds("detects(args.a, 'card')", a="x" * (MAX_BYTES + 1)) is None
    assert holds("detects(args.a, 'card')", a="4111111111111112," * 6000) is None


def test_check_names_what_can_be_detected():
    [problem] = problems_of(PACK % "detects(args, 'cards')")

    assert "6:21: detects takes one of" in problem
    assert "the closest value is 'card'" in problem
