"""The kinds of step that webhooks can hear of."""

APPROVAL_EVENTS = frozenset({"approval_requested", "approval_answered", "approval_decided"})
RUN_EVENTS = frozenset(
    {"run_parked", "run_resumed", "run_woke", "run_finished", "run_failed", "run_cancelled"}
)
EVENTS = APPROVAL_EVENTS | RUN_EVENTS
