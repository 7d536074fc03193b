"""Every check, in order. Of equally strict findings, the earlier check's is the answer."""

from importlib import import_module

from fuseone.gate.findings import Check

_MODULES = (
    "halt",
    "threshold",
    "tool_names",
    "reach",
    "token",
    "schema",
    "fence",
    "taint",
    "stall",
    "rules",
    "autonomy",
    "approval",
    "limit",
    "identity",
    "ceiling",
    "stopped",
)

CHECKS: tuple[Check, ...] = tuple(
    import_module(f"fuseone.gate.checks.{module}").CHECK for module in _MODULES
)
REASONS = {code: reason for check in CHECKS for code, reason in check.reasons.items()}
PURPOSES = {check.name: check.purpose for check in CHECKS if check.name and check.purpose}
