"""Arguments must fit the tool's schema, and a pinned tool must still be the one reviewed."""

from typing import Any

from fuseone.gate.findings import CallCase, Check, DecisionContext, Finding
from fuseone.policy.schemas import MAX_STEPS, Schema, TooCostlyError
from fuseone.trail.effort import spend


def check_schema(case: CallCase, ctx: DecisionContext) -> Finding | None:
    call, fences = case.call, case.tool.fences
    if not fences:
        return None
    if fences.pin and fences.pin != (call.local and call.local.definition):
        return Finding("block", "schema", "definition_changed")
    if fences.schema is None:
        return None
    if len(raw := call.arguments.raw) > 1000:  # any value may meet any part, such as a long `enum`
        spend(len(raw) / 50 + raw.count(b",") * fences.schema.size / 100)
    return _validate(fences.schema, call.arguments.value, ctx.revision)


def _validate(schema: Schema, arguments: Any, revision: int) -> Finding | None:
    # Release 1.0.0 had no limit. This one is past anything that it answered within a deadline.
    most_steps = MAX_STEPS if revision >= 2 else 1000 * MAX_STEPS
    try:
        if schema.fits(arguments, most_steps):
            return None
    except TooCostlyError:
        return Finding("block", "schema", "arguments_too_complex")
    return Finding("block", "schema", "invalid_arguments", argument=schema.culprit(arguments))


CHECK = Check(
    name="schema",
    purpose="Blocks arguments that break the tool's JSON Schema.",
    on_call=check_schema,
    reasons={
        "invalid_arguments": (
            "The schema of {tool} refuses the call: {argument} is wrong or missing."
        ),
        "arguments_too_complex": (
            "Checking these arguments against the schema of {tool} takes too much work. "
            "Send fewer or shorter values in each call."
        ),
        "definition_changed": (
            "{tool} is pinned, and its definition was not sent or is not the one that was "
            "reviewed; review it and update the pin."
        ),
    },
)
