"""How strangers' text, opened values, money and charts are put on a page."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from fuseone.console import charts, values
from fuseone.console.formats import ago, money, visible
from fuseone.trail.durations import exactly


@pytest.mark.parametrize(
    "hidden", "\u200b\u200d\u202e\u2066\ufeff\u00ad\u00a0\u3164\ufe0f\U000e0041\x1b\r\0\ud800"
)
def test_a_character_that_leaves_no_mark_is_named(hidden):
    shown = visible(f"a{hidden}b")

    assert f"U+{ord(hidden):04X}" in shown and hidden not in shown


def test_ordinary_text_in_any_script_is_left_alone():
    text = "Zoë 你好 שלום 🙂\tend\r\nnext"

    assert visible(text) == text


@pytest.mark.parametrize(
    ("amount", "text"),
    [
        (0, "0.00"),
        (1, "0.000001"),
        (-5000, "-0.005"),
        ("1234.500000", "1,234.50"),
        (14_999, "0.01"),
        (999_995_000, "1,000.00"),
    ],
)
def test_money_has_two_decimals_unless_it_is_smaller(amount, text):
    assert money(amount) == text


def test_a_deadline_is_exact_and_a_time_to_come_is_rounded():
    assert [exactly(seconds) for seconds in (90, 5400, 172_800)] == ["90 s", "90 min", "2 d"]
    assert ">in 30 d<" in ago(datetime.now(UTC) + timedelta(days=30, minutes=-1))


def test_members_keep_their_types_and_their_digits():
    shown = values.show(b'{"a": "100", "b": 1.10, "c": 12345678901234567890123, "d": "\\u202e"}')

    assert [(piece.kind, piece.text) for piece in shown.pieces] == [
        ("text", "100"),
        ("number", "1.10"),
        ("number", "12345678901234567890123"),
        ("text", "\u202e"),
    ]


@pytest.mark.parametrize(
    "raw", [b'{"to":"a","to":"b"}', b'{"\\ud800":1}', b'["\\ud800"]', b"{}", b"1e999"]
)
def test_what_a_table_would_misstate_is_shown_as_json(raw):
    [piece] = values.show(raw).pieces

    assert (piece.name, "".join(piece.text.split())) == (None, raw.decode())


def test_padding_cannot_push_a_member_off_the_page():
    body, to = values.show(json.dumps({"body": " " * 10**6, "to": "eve"}).encode()).pieces

    assert body.cut and (to.text, to.cut) == ("eve", False)


def test_deep_nesting_is_not_spread_past_the_limit():
    raw = b"[" * 99 + b",".join([b"1"] * 30_000) + b"]" * 99

    [piece] = values.show(raw).pieces

    assert (piece.text, piece.cut) == (raw.decode(), False)


def test_columns_stack_to_their_sums_under_a_round_top():
    chart = charts.stacked({1: "Mon", 2: "Tue"}, {"a": {1: 30, 2: -5}, "b": {1: 45}}, str)

    assert [text for _, text in chart.ticks] == ["0", "20", "40", "60", "80"]
    assert [(block.title, block.y) for block in chart.blocks] == [
        ("Mon, b: 45", 100 - 100 * 45 / 80),
        ("Mon, a: 30", 100 - 100 * 75 / 80),
    ]


def test_series_past_the_colours_are_summed_and_not_dropped():
    chart = charts.stacked({1: "Mon"}, {f"s{n}": {1: n} for n in range(1, 10)}, str)

    assert [block.title for block in chart.blocks[-2:]] == ["Mon, s5: 5", "Mon, 4 others: 10"]
