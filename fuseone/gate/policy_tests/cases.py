"""The format of `*_test.yaml`: short histories, with the answers that their author expects."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, get_args

import msgspec

from fuseone.gate import requests
from fuseone.gate.state import Status
from fuseone.policy import keys
from fuseone.policy.diagnostics import Diagnostic, nearest, quoted
from fuseone.policy.keys import A_NAME, DURATION, FLAG, MONEY, TEXT, Key, Keys, read_keys
from fuseone.policy.loading import is_test, normalised
from fuseone.policy.model import Policy
from fuseone.policy.nodes import Node
from fuseone.policy.parsing import Aliased, parse
from fuseone.trail.money import to_micros
from fuseone.trail.parts import Action, Verdict
from fuseone.trail.seal import from_datetime
from fuseone.trail.values import Json

DEFAULT_TIME = datetime(2030, 1, 7, 12, tzinfo=UTC)  # a Monday; fixed, so tests never drift


@dataclass(frozen=True, slots=True)
class Move:
    """One entry of a test's `steps`."""

    kind: str
    values: Mapping[str, Any]
    node: Node


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    node: Node
    start: requests.StartRun
    caller: str
    at_ms: int
    moves: tuple[Move, ...]


def _wire(kind: Any, schema: Mapping[str, Any]) -> Key:
    """A value in the very form that the API takes."""

    def read(node: Node) -> Any:
        try:
            return msgspec.convert(node.plain(), kind, strict=False, dec_hook=_from_plain)
        except msgspec.ValidationError as problem:
            node.error(str(problem), "this takes the same form as in the HTTP API")
            return None

    return Key(read, schema)


def _from_plain(kind: type, value: Any) -> Any:
    return Json.of(value) if kind is Json else requests.Money(to_micros(value))


def _time(node: Node) -> datetime | None:
    with suppress(ValueError):
        moment = datetime.fromisoformat(str(node.value))
        if 1971 <= moment.year <= 2999:
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    node.error("this is not a time from 1971 to 2999", "write it as 2030-01-07T18:30:00Z")
    return None


def _context(node: Node) -> Json | None:
    return Json.of(node.plain()) if node.entries() else None


def _expectation(node: Node) -> dict[str, Any]:
    return read_keys(node, EXPECT) if node.is_mapping else {"verdict": VERDICT.read(node)}


def _model(node: Node) -> tuple[str, ...] | None:
    name = node.name()
    if name and "/" not in name:
        node.error("a turn names provider/model", f"write it as PROVIDER/{name}")
    return tuple(name.split("/", 1)) if name else None


OBJECT = {"type": "object"}
ANY = Key(lambda node: Json.of(node.plain()), {})
VERDICT = keys.choice(*get_args(Verdict))
NEW_CEILINGS = _wire(requests.NewCeilings, keys.mapping(keys.CEILINGS).schema)
GRANTS = _wire(requests.Grants, {"type": "array", "items": OBJECT})

EXPECT: Keys = {
    "verdict": VERDICT("The verdict that you expect.", required=True),
    "rule": A_NAME("The rule or built-in check that decides."),
    "code": A_NAME("The decision's code."),
    "argument": TEXT("The argument that the decision names."),
    "approvers": keys.GROUPS("All the groups that an ask names."),
    "quorum": keys.count(1)("The largest quorum that an ask needs."),
    "would": keys.listed(A_NAME)("The monitored rules that would have answered."),
}
EXPECTED = Key(_expectation, {"anyOf": [VERDICT.schema, keys.mapping(EXPECT).schema]})(
    "The answer; without this, allow."
)
RUN: Keys = {
    "status": keys.choice(*get_args(Status))("The run's status."),
    "stop": A_NAME("Its stop code."),
    "tainted": FLAG("Whether it is tainted."),
    "stage": TEXT("Its current stage; '' for none."),
    "labels": keys.listed(A_NAME)("All its labels."),
}
REFUSED_ANSWERS = ("not_an_approver", "already_answered", "self_approval", "invalid_scope")
ANSWER_OUTCOMES = ("pending", "approved", "refused", *REFUSED_ANSWERS)
ANSWERER: Keys = {
    "by": TEXT("Who answers. Each name is one principal."),
    "groups": keys.GROUPS("Their groups."),
    "expect": keys.choice(*ANSWER_OUTCOMES)("The approval's status afterwards, or the refusal."),
}
MOVES: Mapping[str, Keys] = {
    "call": {
        "call": A_NAME("Ask to call this tool."),
        "arguments": ANY("The call's arguments."),
        "estimate": _wire(requests.CallEstimate, OBJECT)("As in the API: {cost}."),
        "key": TEXT("Replaces the call's identity."),
        "local": _wire(requests.Local, OBJECT)("What a proxy or hook would add."),
        "expect": EXPECTED,
        "result": ANY("What the tool returns; without this, something new each time."),
        "error": _wire(requests.ToolError, OBJECT)("The tool fails: {code, message, no_effect}."),
        "open": FLAG("No result is reported."),
        "external": FLAG("The result is reported as outside content."),
        "truncated": FLAG("The result is reported as cut short."),
        "cost": MONEY("What the call cost."),
    },
    "turn": {
        "turn": Key(_model, A_NAME.schema)("Ask for a turn on this provider/model."),
        "estimate": _wire(requests.TurnEstimate, OBJECT)("{input_tokens, output_tokens}."),
        "expect": EXPECTED,
        "action": keys.choice(*get_args(Action))("What the model did; without this, call."),
        "usage": ANY("The tokens that it used."),
        "usage_format": keys.choice(*get_args(requests.UsageFormat))("Without this, fuseone."),
        "served_model": A_NAME("The model that served it, where that is another."),
        "provider_tools": _wire(requests.ProviderTools, OBJECT)("Uses of the provider's tools."),
        "open": FLAG("No result is reported."),
    },
    "message": {"message": ANY("A next message."), "external": FLAG("A stranger wrote it.")},
    "approve": {
        "approve": keys.choice("call", "tool")("Approve the latest ask, at this scope."),
        **ANSWERER,
    },
    "refuse": {"refuse": keys.choice("call")("Refuse the latest ask."), **ANSWERER},
    "grants": {"grants": GRANTS("Declare grants.")},
    "grant_root": {"grant_root": TEXT("A person grants the run this folder.")},
    "end_stage": {"end_stage": keys.choice("done", "failed")("End the current stage.")},
    "resume": {"resume": keys.mapping({"ceilings": NEW_CEILINGS})("A person resumes the run.")},
    "wait": {"wait": DURATION("Time passes.")},
    "run": {"run": keys.mapping(RUN)("What must be true of the run now.")},
}
_ANY_MOVE = {"anyOf": [{**keys.mapping(MOVES[kind]).schema, "required": [kind]} for kind in MOVES]}
CASE: Keys = {
    "agent": A_NAME("The run's agent."),
    "input": ANY("The run's input."),
    "external": FLAG("A stranger wrote the input."),
    "context": Key(_context, OBJECT)("What the integrator knows about the run."),
    "workspace": TEXT("The folder that $workspace means."),
    "grants": GRANTS("Grants declared at the start."),
    "ceilings": NEW_CEILINGS("Ceilings given at the start."),
    "items": keys.count(1, 1_000_000)("How many items the run works on."),
    "caller": TEXT("Who drives the run."),
    "at": Key(_time, {"type": "string"})("When the run starts; UTC unless it says otherwise."),
    "steps": keys.later({"type": "array", "items": _ANY_MOVE})(
        "What happens, in order.", required=True
    ),
}
FILE: Keys = {
    "agent": A_NAME("The agent of each test that names none."),
    "tests": keys.named(keys.mapping(CASE), ".+")("The tests, by name.", required=True),
}


def read_cases(
    sources: Mapping[str, str], policy: Policy, problems: list[Diagnostic]
) -> list[Case]:
    """The tests among `sources`. They can be run only where no error was added to `problems`."""
    aliased = Aliased(most_characters=16 * 2**20)  # many tests may share one long result
    return [
        case
        for file in sorted(filter(is_test, sources))
        for document in parse(file, normalised(sources[file]), problems, aliased) or ()
        for case in _cases(document, policy)
    ]


def _cases(document: Node, policy: Policy) -> Iterator[Case]:
    tests = read_keys(document, FILE).get("tests")
    for name, node in tests.entries() if tests else ():
        values = read_keys(node, CASE)
        values["agent"] = _agent(node.get("agent") or document.get("agent"), node, policy)
        steps = values.pop("steps", None)
        if steps and not steps.items():
            steps.key.error("a test with no steps checks nothing", "add a `call` and its `expect`")
        moves = (
            tuple(move for each in steps.items() if (move := _move(each, policy))) if steps else ()
        )
        caller, at = values.pop("caller", "integrator"), values.pop("at", DEFAULT_TIME)
        yield Case(name, node.key, requests.StartRun(**values), caller, from_datetime(at), moves)


def _agent(named: Node | None, test: Node, policy: Policy) -> str:
    if named is None:
        if len(policy.agents) != 1:
            test.key.error("say which `agent` this tests", nearest("", policy.agents, "agent"))
        return next(iter(policy.agents), "")
    name = named.name()
    if name and name not in policy.agents:
        named.error(f"agent {quoted(name)} is not declared", nearest(name, policy.agents, "agent"))
    return name or ""


def _move(node: Node, policy: Policy) -> Move | None:
    kind = next((key for key, _ in node.entries() if key in MOVES), None)
    if kind is None:
        if node.is_mapping or node.is_null:
            first = next((key for key, _ in node.entries()), "")
            node.error("the step does not say what happens", nearest(first, MOVES, "kind of step"))
        return None
    values = read_keys(node, MOVES[kind])
    if kind == "call" and kind in values:
        _check_call(node, values, policy)
    if kind == "run" and not values["run"]:
        node.error("this checks nothing", nearest("", RUN))
    return Move(kind, values, node)


def _check_call(node: Node, values: Mapping[str, Any], policy: Policy) -> None:
    if sum(bool(values.get(key)) for key in ("result", "error", "open")) > 1:
        node.error("a call has one of `result`, `error` and `open`", "remove the others")
    # A misspelt tool is blocked too, so `expect: block` alone would pass for the wrong reason.
    tool, expected = values["call"], values.get("expect", {})
    if tool not in policy.tools and not expected.keys() & {"rule", "code", "would"}:
        hint = (
            f"{nearest(tool, policy.tools, 'declared tool')}; if you mean it, expect `rule: reach`"
        )
        (node.get("call") or node).error(f"tool {quoted(tool)} is not declared", hint)
