"""The Python client. It speaks HTTP to a Gate and imports none of the server's code.

A member with a leading underscore is for this package's own modules, and may change.
Names load on first use, because the Claude Code hook imports this package on every tool call.
"""

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

    from fuseone.client.answers import RunView
    from fuseone.client.asynchronous import AsyncCall, AsyncGate, AsyncRun, AsyncTurn
    from fuseone.client.decision import Decision
    from fuseone.client.errors import (
        AbortedError,
        AlreadyDoneError,
        ApprovalPendingError,
        BlockedError,
        FuseOneError,
        GateUnavailableError,
        OutcomeUnknownError,
        ParkedError,
        RefusedError,
        RequestError,
        RunEndedError,
    )
    from fuseone.client.gate import Gate
    from fuseone.client.guarding import guard
    from fuseone.client.permits import Call, Turn, current_call
    from fuseone.client.questions import Approver, Ask
    from fuseone.client.run import Run, current_run

__all__ = [
    "AbortedError",
    "AlreadyDoneError",
    "ApprovalPendingError",
    "Approver",
    "Ask",
    "AsyncCall",
    "AsyncGate",
    "AsyncRun",
    "AsyncTurn",
    "BlockedError",
    "Call",
    "Decision",
    "FuseOneError",
    "Gate",
    "GateUnavailableError",
    "OutcomeUnknownError",
    "ParkedError",
    "RefusedError",
    "RequestError",
    "Run",
    "RunEndedError",
    "RunView",
    "Turn",
    "current_call",
    "current_run",
    "guard",
]

_MODULES = (
    "decision",
    "answers",
    "errors",
    "permits",
    "questions",
    "run",
    "gate",
    "asynchronous",
    "guarding",
)


def __getattr__(name: str) -> "Any":
    from importlib import import_module

    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
