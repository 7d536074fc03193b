"""Arguments must fit the tool's schema, and a pinned tool must still be the one reviewed."""

from typing import Any

from jsonschema_rs import ValidationError

from fuseone.gate.findings import CallCase, Check, DecisionContext, Finding
from fuseone.policy.fences import Schema


def check_schema(case: CallCase, ctx: DecisionContext) -> Finding | None:
    call, fences = case.call, case.tool.fences
    if not fences:
        return None
    if fences.pin and fences.pin != (call.local and call.local.definition):
        return Finding("block", "schema", "definition_changed")
    return _validate(fences.schema, call.arguments.value) if fences.schema else None


def _validate(schema: Schema, arguments: Any) -> Finding | None:
    try:
        schema.validator.validate(arguments)
    except ValidationError as error:
        name = error.instance_path[0] if error.instance_path else _missing(error)
        declared = str(name) if name in schema.arguments else None
        return Finding("block", "schema", "invalid_arguments", argument=declared)
    except ValueError:  # a value that the validator cannot hold, such as a lone surrogate
        return Finding("block", "schema", "invalid_arguments")
    return None


def _missing(error: ValidationError) -> str | None:
    return str(error.kind.value) if error.kind.name == "required" else None


CHECK = Check(
    name="schema",
    purpose="Blocks arguments that break the tool's JSON Schema.",
    on_call=check_schema,
    reasons={
        "invalid_arguments": (
            "The schema of {tool} refuses the call: {argument} is wrong or missing."
        ),
        "definition_changed": (
            "{tool} is pinned, and its definition was not sent or is not the one that was "
            "reviewed; review it and update the pin."
        ),
    },
)
