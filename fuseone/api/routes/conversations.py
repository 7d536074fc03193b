"""For model gateways: runs that are found by their conversation's history."""

from fuseone.api.route import on_run, post
from fuseone.service.conversations import answers, turns

ROUTES = FAST_ROUTES = [
    post(
        "/v1/conversations/turns",
        turns.next_turn,
        "Find or start a conversation's run, record what is new in it, and ask for a turn.",
        {
            "id": "t1",
            "agent": "support",
            "provider": "anthropic",
            "model": "claude-sonnet-4-5",
            "history": ["m5d41402abc4b2a76b9719d91"],
            "contents": [{"text": "Where is order 1042?"}],
        },
        commits=True,
    ),
    on_run(
        "turns/{turn}/answer",
        answers.answer_turn,
        "Report a conversation's turn, and ask about all of its calls.",
        {
            "result": {"action": "call", "usage": {"input_tokens": 1180, "output_tokens": 64}},
            "calls": [
                {
                    "id": "c1",
                    "name": "9f86d081",
                    "tool": "lookup_order",
                    "arguments": '{"order": 1}',
                }
            ],
        },
    ),
]
