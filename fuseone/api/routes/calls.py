"""Asking about calls and turns, and reporting on them."""

from functools import partial

from fuseone.api.routes.runs import on_run
from fuseone.gate import requests
from fuseone.gate.views import DecisionView, HeartbeatView
from fuseone.service.runs import calls, lifecycle

ROUTES = [
    on_run(
        "calls",
        calls.ask,
        "Ask before a tool call. Only `allow` permits it.",
        requests.AskCall,
        {"id": "c1", "tool": "lookup_order", "arguments": {"order": "1042"}},
        DecisionView,
    ),
    on_run(
        "calls/{call}/result",
        calls.report_call,
        "Report a call's result or error.",
        requests.CallResult,
        {"result": {"status": "shipped"}},
    ),
    on_run(
        "calls/{call}/heartbeat",
        partial(calls.heartbeat, what="call"),
        "Extend a call's deadline, or learn that it should stop.",
        None,
        {},
        HeartbeatView,
    ),
    on_run(
        "calls/{call}/outcome",
        lifecycle.record_outcome,
        "Record what really happened to a call whose outcome is unknown.",
        requests.RecordOutcome,
        {"happened": False, "note": "The bank has no such transfer."},
    ),
    on_run(
        "turns",
        calls.ask,
        "Ask before a model turn.",
        requests.AskTurn,
        {
            "id": "t1",
            "provider": "anthropic",
            "model": "claude-sonnet-4-5",
            "estimate": {"input_tokens": 1200, "output_tokens": 500},
        },
        DecisionView,
    ),
    on_run(
        "turns/{turn}/result",
        calls.report_turn,
        "Report a turn's action and usage, or its provider's failure.",
        requests.TurnResult,
        {"action": "call", "usage": {"input_tokens": 1180, "output_tokens": 64}},
    ),
    on_run(
        "turns/{turn}/heartbeat",
        partial(calls.heartbeat, what="turn"),
        "Extend a turn's deadline, or learn that it should stop.",
        None,
        {},
        HeartbeatView,
    ),
]
