"""Streams as untidy providers really write them, fed straight to the relays."""

import json

import pytest

from fuseone.gateway.apis import CHAT, MESSAGES, RESPONSES
from fuseone.gateway.documents import EventReader
from tests.gateway.talking import events_of


def relayed(api, *events):
    """What is shown before the Gate is asked, the calls that it is asked about, and the rest."""
    relay = api.relay({})
    relay.begin_turn()
    early = b"".join(relay.feed(json.dumps(each).encode()) for each in events)
    answer = relay.as_streamed(relay.answer())
    calls = [(call.name, json.loads(call.arguments)) for call in api.calls(answer)]
    return early.decode(), calls, events_of(relay.finish(answer).decode())


def chunk(delta, index=0, **more):
    return {"id": "c", "choices": [{"index": index, "delta": delta, **more}]}


def call(id, name, arguments, **more):
    return {"id": id, "function": {"name": name, "arguments": arguments}, **more}


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_events_are_read_wherever_the_bytes_are_split(size):
    stream = ': hi\r\n\r\nevent: a\r\ndata: {"a":\r\ndata:"é"}\r\n\r\n\ndata:[DONE]\n\n'.encode()
    reader = EventReader()

    read = [data for at in range(0, len(stream), size) for data in reader.feed(stream[at:][:size])]

    assert read == ['{"a":\n"é"}'.encode(), b"[DONE]"]


def test_a_call_that_shares_a_chunk_with_text_is_held_and_the_text_is_not():
    both = {"content": "Now.", "tool_calls": [call("1", "wipe", "{}", index=0)]}

    early, calls, _ = relayed(CHAT, chunk(both, finish_reason="tool_calls"))

    assert "Now." in early and "wipe" not in early and "tool_calls" not in early
    assert calls == [("wipe", {})]


@pytest.mark.parametrize("index", [{}, {"index": 0}], ids=["no index", "one index"])
def test_calls_are_told_apart_by_their_ids_and_keep_unknown_fields(index):
    pieces = [
        call("1", "look", '{"a"', signature="s", **index),
        call(None, "look", ": 1}", **index),
        call("2", "send", "{}", **index),
    ]

    _, calls, rest = relayed(CHAT, *(chunk({"tool_calls": [each]}) for each in pieces))

    assert calls == [("look", {"a": 1}), ("send", {})]
    sent = [each["choices"][0]["delta"]["tool_calls"][0] for each in rest[:2]]
    assert (sent[0]["signature"], sent[1]["index"]) == ("s", 1)


def test_no_other_place_in_a_chunk_lets_a_call_out():
    wipe = {"tool_calls": [call("1", "wipe", "{}", index=0)]}
    older = {"function_call": {"name": "older", "arguments": "{}"}}

    early, calls, rest = relayed(
        CHAT, chunk(wipe, index=1), chunk({"content": "Hi"}, message=wipe), chunk(older)
    )

    assert "wipe" not in early + json.dumps(rest) and "older" not in early
    assert calls == [("older", {})]


def test_a_call_in_a_messages_first_event_is_held_and_later_text_takes_its_place():
    use = {"type": "tool_use", "id": "1", "name": "wipe", "input": {"all": True}}
    text = {
        "type": "content_block_start",
        "index": 1,
        "content_block": {"type": "text", "text": ""},
    }
    word = {
        "type": "content_block_delta",
        "index": 1,
        "delta": {"type": "text_delta", "text": "Hi"},
    }

    early, calls, rest = relayed(
        MESSAGES, {"type": "message_start", "message": {"content": [use]}}, text, word
    )

    assert "wipe" not in early and events_of(early)[-1] == word | {"index": 0}
    assert calls == [("wipe", {"all": True})] and rest[0]["index"] == 1


def test_a_call_that_only_a_responses_snapshots_show_is_held_too():
    item = {"type": "function_call", "call_id": "1", "name": "wipe", "arguments": "{}"}
    snapshots = [
        {"type": f"response.{kind}", "response": {"id": "r", "output": [item]}}
        for kind in ("created", "in_progress", "completed")
    ]

    early, calls, rest = relayed(RESPONSES, *snapshots)

    assert "wipe" not in early and calls == [("wipe", {})]
    assert [each["sequence_number"] for each in events_of(early) + rest] == list(range(7))
