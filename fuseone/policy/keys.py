"""Every key of a policy file: how it is read, and how editors are told about it.

The loader and the JSON Schema are both made from these tables, so they cannot disagree.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, get_args

from fuseone.policy import globs, records
from fuseone.policy.approvers import GROUP, MAX_QUORUM, read_group
from fuseone.policy.bash.lists import LIST_SCHEMA
from fuseone.policy.editor_schema import object_with
from fuseone.policy.fences import FENCE_KEYS
from fuseone.policy.nodes import NAME, Node, to_seconds
from fuseone.policy.vouching import VOUCHING_KEYS
from fuseone.trail.parts import Effect


@dataclass(frozen=True, slots=True)
class Key:
    read: Callable[[Node], Any]  # gives None once it has reported a problem
    schema: Mapping[str, Any]
    field: str = ""  # its name in the compiled model, where that differs
    required: bool = False

    def __call__(self, description: str, field: str = "", required: bool = False) -> "Key":
        schema = {"description": description, **self.schema}
        return replace(self, schema=schema, field=field, required=required)


Keys = Mapping[str, Key]


def read_keys(node: Node, keys: Keys) -> dict[str, Any]:
    """The values of a mapping, by field. One that has a problem is left out."""
    node.allow_keys(keys)
    values = {}
    for name, key in keys.items():
        if (given := node.get(name)) is not None:
            values[key.field or name] = key.read(given)
        elif key.required and (node.is_mapping or node.is_null):
            node.key.error(f"{name!r} is missing", f"add it. {key.schema['description']}")
    return {field: value for field, value in values.items() if value is not None}


def mapping(keys: Keys) -> Key:
    properties = {name: dict(key.schema) for name, key in keys.items()}
    required = [name for name, key in keys.items() if key.required]
    return Key(lambda node: read_keys(node, keys), object_with(properties, *required))


def later(schema: Mapping[str, Any]) -> Key:
    """A value whose meaning depends on the rest of the pack: its node is kept for the compiler."""
    return Key(lambda node: node, schema)


def named(each: Key, names: str = NAME) -> Key:
    names_schema = {"pattern": f"^{names}$"}
    members = {"additionalProperties": dict(each.schema), "propertyNames": names_schema}
    return later({"type": ["object", "null"], **members})


def listed(each: Key) -> Key:
    def read(node: Node) -> tuple[Any, ...]:
        return tuple(value for item in node.items() if (value := each.read(item)) is not None)

    one = dict(each.schema)
    return Key(read, {"anyOf": [{"type": ["array", "null"], "items": one}, one]})


def choice(*options: str) -> Key:
    return Key(lambda node: node.choice(options), {"enum": list(options)})


def count(least: int = 0, most: int = 10**12) -> Key:
    schema = {"type": "integer", "minimum": least, "maximum": most}
    return Key(lambda node: node.count(least, most), schema)


def _price(node: Node) -> Decimal | None:
    return None if node.money() is None else Decimal(str(node.value))


def _currency(node: Node) -> str | None:
    text = node.text()
    if text is not None and not re.fullmatch("[A-Za-z]{3}", text):
        node.error("a currency is a code of three letters", "write it as EUR or USD")
        return None
    return text and text.upper()


def _stall(node: Node) -> bool | str | None:
    if str(node.value).strip().lower() == "exact":
        return "exact"
    return node.flag("true, false or exact")


def _window(node: Node) -> int | str | None:
    period = str(node.value).strip().lower()
    if period in BUDGETS:
        return period
    try:
        return to_seconds(period)
    except ValueError:
        node.error("a window is a duration, or a UTC day or month", "write 24h, 30d, day or month")
        return None


def _continuations(node: Node) -> dict[str, Any] | None:
    if node.is_mapping:
        return read_keys(node, CONTINUATIONS)
    return {} if node.flag() else None


TEXT = Key(Node.text, {"type": "string"})
A_NAME = Key(Node.name, {"type": "string", "pattern": f"^{NAME}$"})
FLAG = Key(Node.flag, {"type": "boolean"})
MONEY = Key(Node.money, {"type": ["number", "string"], "minimum": 0})
PRICE = replace(MONEY, read=_price)
DURATION = Key(Node.seconds, {"type": "string", "examples": ["90s", "15m", "2h", "30d"]})
EFFECT = choice(*get_args(Effect))
MODE = choice("enforce", "monitor")
GLOBS = later(listed(TEXT).schema)
CONDITION = later({"type": ["string", "boolean"]})
DAYS = count(1, 36_500)

TOOL: Keys = {
    "effect": EFFECT("What it can do: read, write, destructive or financial.", required=True),
    "external": FLAG("Its result is outside content, so releasing it taints the run."),
    "egress": FLAG("A read that sends data out, so a tainted run asks first."),
    "stall": Key(_stall, {"enum": [True, False, "exact"]})(
        "False for a tool made for polling; exact counts only calls with equal arguments."
    ),
    "records": Key(records.read_records, records.SCHEMA)(
        "For each kind of record that conditions look up: how to find them in a result."
    ),
    "repeat": choice("never", "after_other_write", "always")("When an equal call may run again."),
    "when_failed": choice("skip", "ask")("The answer to the repeat of a call that failed."),
    "when_tainted": choice("ask", "block")("The answer in a tainted run."),
    "cost": MONEY("Held for a call that gives no estimate.", "cost_micros"),
    "deadline": DURATION("How long a call may stay silent.", "deadline_s"),
    "max_deadline": DURATION("How far heartbeats can extend a call.", "max_deadline_s"),
    "labels": listed(A_NAME)("Put on the run when the tool is released."),
    "approval_group": A_NAME("Approving one whole tool of this group approves them all."),
    **{name: later(schema) for name, schema in {**FENCE_KEYS, **VOUCHING_KEYS}.items()},
}
CEILINGS: Keys = {
    "cost": MONEY("Money."),
    "tokens": count()("Tokens, cached ones included."),
    "turns": count()("Model turns."),
    "calls": count()("Tool calls that were released."),
    "steps": count()("Sealed steps, refusals included."),
}
BUDGETS: Keys = {
    "day": MONEY("For each day, in UTC."),
    "month": MONEY("For each calendar month, in UTC."),
}
CONTINUATIONS: Keys = {
    "max": count(0, 1000)("How many times an attempt goes on by itself."),
    "turns": count(1, 10**9)("The turns of one invocation."),
}
STAGE: Keys = {
    "name": A_NAME("The stage's name.", required=True),
    "tools": GLOBS("The part of the agent's reach that is open in this stage."),
    "instruction": TEXT("What the model is told in this stage."),
    "optional": FLAG("Its failure is stepped over."),
    "skip_when": CONDITION("CEL: the stage is skipped if this holds when it is due."),
    "stops_when": CONDITION("CEL: the Gate ends the stage once this holds."),
}
AGENT: Keys = {
    "tools": GLOBS("Its reach: names of tools, or globs."),
    "deny": GLOBS("Taken out of its reach."),
    "max_effect": EFFECT("A call above this effect is blocked."),
    "unattended": EFFECT("A call above this effect asks a person."),
    "ceilings": mapping(CEILINGS)("A run's limits, unless it is started with others."),
    "max_ceilings": mapping(CEILINGS)("The most that a run can be given."),
    "ask_at": MONEY("A person is asked once when a run has spent this.", "ask_at_micros"),
    "allowance": MONEY("Held for a turn that gives no estimate.", "allowance_micros"),
    "budgets": mapping(BUDGETS)("Money shared by all of this agent's runs."),
    "self_approval": FLAG("Whoever starts a run may also answer its approvals."),
    "on_stall": choice("park", "block")("Whether a stall parks the run or blocks the tool."),
    "stall_per_participant": FLAG("Equal results stall only where one participant got them."),
    "mode": MODE("In monitor mode, refusals are recorded and not enforced."),
    "instruction": TEXT("What the model is told."),
    "stages": later({"type": "array", "items": mapping(STAGE).schema})("Its stages, in order."),
    "models": GLOBS("The models that it may use, as provider/model; globs work."),
    "providers": GLOBS("The providers that it may use."),
    "max_output_tokens": count(1)("The cap on one turn's output."),
    "turn_deadline": DURATION("How long a turn may stay silent.", "turn_deadline_s"),
    "max_turn_deadline": DURATION("How far heartbeats can extend a turn.", "max_turn_deadline_s"),
    "approval_expiry": DURATION("An unanswered approval is refused.", "approval_expiry_s"),
    "max_children": count(0, 1000)("How many child runs one run may start."),
    "may_start": GLOBS("The agents that its runs may start as children; without this, any."),
    "max_depth": count(0, 100)("How many generations of children there may be."),
    "continuations": Key(_continuations, {"anyOf": [FLAG.schema, mapping(CONTINUATIONS).schema]})(
        "Lets a run go on when an invocation uses up its turns or allowance."
    ),
    "memory": FLAG("Gives it the service's own memory tools."),
    "retention_days": DAYS("How long the content of its ended runs is kept."),
}
GROUPS = listed(Key(read_group, {"type": "string", "pattern": f"^{GROUP}$"}))
APPROVERS: Keys = {
    "approvers": GROUPS("The groups whose members may answer; without this, any approver."),
    "quorum": count(1, MAX_QUORUM)("How many different principals must approve."),
}
RULE: Keys = {
    "tools": GLOBS("The tools that it covers; without this, all."),
    "agents": GLOBS("The agents that it covers; without this, all."),
    "when": CONDITION("CEL; without this, the rule applies to every call that it covers."),
    "then": choice("allow", "ask", "block", "trust")(
        "The answer: allow, ask or block; or trust, which lifts the taint check.", required=True
    ),
    "reason": TEXT("Told to the model and to the approver."),
    "mode": MODE("A monitor rule records what it would have done, and changes nothing."),
    "immediate": FLAG("An ask or block rule also binds runs that are already open."),
    **APPROVERS,
}
PRICES: Keys = {
    "input": PRICE("The price of a million fresh input tokens.", required=True),
    "output": PRICE("The price of a million output tokens.", required=True),
    "cache_read": PRICE("Without this, the input price."),
    "cache_write": PRICE("Without this, the input price."),
    "cache_write_1h": PRICE("Without this, the cache_write price."),
}
LIMIT: Keys = {
    "tools": GLOBS("The tools whose calls it counts; without this, all."),
    "agents": GLOBS("The agents whose calls it counts; without this, all."),
    "when": CONDITION("CEL; without this, every call that it covers is counted."),
    "per": later(TEXT.schema)("CEL: each value of this has its own count; without it, one total."),
    "sum": later(MONEY.schema)("CEL: the amount that a call adds; without this, each adds one."),
    "max": MONEY("The most that may be released in a window.", "max_micros", required=True),
    "window": Key(_window, {"type": "string", "examples": ["24h", "30d", "day", "month"]})(
        "A rolling duration, or a UTC day or month.", required=True
    ),
    "then": choice("block", "ask")("The answer past the limit; without this, block."),
    "reason": TEXT("Told to the model and to the approver."),
    **APPROVERS,
}
RATE: Keys = {
    **PRICES,
    "above": named(mapping(PRICES), "[0-9][0-9_]*")(
        "Prices for the whole turn, where its prompt has more than this many tokens."
    ),
    "fees": named(PRICE)("The price of one use of a tool that the provider runs, by its name."),
}
RATES: Keys = {
    "currency": Key(_currency, {"type": "string", "pattern": "^[A-Za-z]{3}$"})("Of all amounts."),
    "models": named(mapping(RATE), ".+")("Prices by provider/model; globs work."),
    "unpriced": choice("allow", "block")("What becomes of a turn on a model with no rate."),
}
PACK: Keys = {
    "include": listed(TEXT)(
        "Shipped packs whose files count as this pack's, unless it has its own."
    ),
    "tools": named(mapping(TOOL), globs.PATTERN)("Every tool that may be called, by name or glob."),
    "command_lists": named(later(LIST_SCHEMA))("The commands that a tool's `shell` knows."),
    "agents": named(mapping(AGENT))("The agents, each with its reach and limits."),
    "rules": named(mapping(RULE))("Your own rules."),
    "limits": named(mapping(LIMIT))("Caps on calls across runs, such as refunds a customer a day."),
    "rates": mapping(RATES)("What model turns cost."),
    "budgets": mapping(BUDGETS)("Money shared by all runs of the installation."),
    "retention_days": DAYS("How long the content of ended runs is kept."),
}


def file_schema(title: str, keys: Keys) -> dict[str, Any]:
    """The JSON Schema of a kind of file, for editors."""
    dialect = "http://json-schema.org/draft-07/schema#"
    return {"$schema": dialect, "title": title, **mapping(keys).schema}
