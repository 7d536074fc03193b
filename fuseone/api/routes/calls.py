"""Asking about calls and turns, and reporting on them."""

from functools import partial

from fuseone.api.route import on_run
from fuseone.gate import requests
from fuseone.service.runs import batches, calls, lifecycle

FAST_ROUTES = [
    on_run(
        "calls",
        calls.ask,
        "Ask before a tool call. Only `allow` permits it.",
        {"id": "c1", "tool": "lookup_order", "arguments": {"order": "1042"}},
        body=requests.AskCall,
    ),
    on_run(
        "calls/{call}/result",
        calls.report_call,
        "Report a call's result or error.",
        {"result": {"status": "shipped"}},
    ),
    on_run(
        "turns",
        calls.ask,
        "Ask before a model turn.",
        {
            "id": "t1",
            "provider": "anthropic",
            "model": "claude-sonnet-4-5",
            "estimate": {"input_tokens": 1200, "output_tokens": 500},
        },
        body=requests.AskTurn,
    ),
    on_run(
        "turns/{turn}/result",
        calls.report_turn,
        "Report a turn's action and usage, or its provider's failure.",
        {"action": "call", "usage": {"input_tokens": 1180, "output_tokens": 64}},
    ),
    on_run(
        "batch",
        batches.answer_batch,
        "Report results and then ask the next questions, in one request.",
        {
            "turn_results": {"t1": {"action": "call", "usage": {"input_tokens": 1180}}},
            "calls": [{"id": "c1", "tool": "lookup_order", "arguments": {"order": "1042"}}],
        },
    ),
]

ROUTES = [
    *FAST_ROUTES,
    on_run(
        "calls/{call}/heartbeat",
        partial(calls.heartbeat, what="call"),
        "Extend a call's deadline, or learn that it should stop.",
    ),
    on_run(
        "calls/{call}/outcome",
        lifecycle.record_outcome,
        "Record what really happened to a call whose outcome is unknown.",
        {"happened": False, "note": "The bank has no such transfer."},
    ),
    on_run(
        "turns/{turn}/heartbeat",
        partial(calls.heartbeat, what="turn"),
        "Extend a turn's deadline, or learn that it should stop.",
    ),
]
