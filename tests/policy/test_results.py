"""A record that is looked up is the one whose place was sealed, however the result is written."""

import pytest

from fuseone.policy.results import Items, items_within
from fuseone.trail.values import Json

RESULTS = [
    r"""[{"id": 1.0, "n": 1e400, "big": 123456789012345678901234567890}, {"id": 2, "id": 3}]""",
    r"""[[{"id": 1}, {"id": 2}], [], {"id": 3}]""",
    r"""[{"id": 1}, 2, null, "a"]""",
    r"""[{"id": "\ud800"}, {"\ud800": 1, "type": "\ud800"}]""",
    r"""[{"type": "te\u0078t", "text": "[{\"id\": 1}, {\"id\": 2}]"}]""",
    r"""[{"type": "text", "id": 1}, {"type": ["a"]}]""",
    r'''"[{\"id\": 1}]"''',
    r"""{"a": [{"id": 1}], "\u0061": [{"id": 2}, {"id": 3}], "*": [{"id": 4}]}""",
    r"""{"a": {"b": [{"id": 1}, {"type": "text", "text": "{}"}]}}""",
    r"""[{"a": [{"id": 1}]}, {"a": {"b": [{"id": 2}]}}]""",
    r"""{"structuredContent": {"a": [{"id": 1}]}, "content": [{"type": "text", "text": "[{}]"}]}""",
]


@pytest.mark.parametrize("text", RESULTS)
def test_reading_one_item_gives_what_reading_them_all_does(text):
    for path in ((), ("a",), ("a", "b"), ("*",), ("content",)):
        expected = items_within(Json(text.encode()).value, path)

        assert repr(list(Items(Json(text.encode()), path))) == repr(expected), path
