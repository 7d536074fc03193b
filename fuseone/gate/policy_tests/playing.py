"""One policy test, played through the commands that the live Gate uses."""

from collections.abc import Mapping
from typing import Any

from fuseone.gate import requests
from fuseone.gate.commands import approving, reporting, stages, steering
from fuseone.gate.commands.asking import Ruling
from fuseone.gate.describe import describe_ruling
from fuseone.gate.errors import ProblemError
from fuseone.gate.policy_tests.cases import Case, Move
from fuseone.gate.sandbox import Sandbox
from fuseone.policy.model import Policy
from fuseone.trail.values import Json

_PERSON = "$approver"

Values = Mapping[str, Any]


class UnmetError(Exception):
    """A step did not go as its test says."""

    def __init__(self, expected: str, actual: str, reason: str = "") -> None:
        super().__init__(expected, actual, reason)
        self.expected, self.actual, self.reason = expected, actual, reason


class Performance:
    """Each kind of step is the method of that name."""

    def __init__(self, case: Case, policy: Policy) -> None:
        self.case = case
        self.sandbox = Sandbox(policy, case.caller, case.at_ms)
        self.draft, self.world = self.sandbox.run, self.sandbox.world
        self.matched: set[str] = set()
        self.history: list[str] = []
        self._asked: int | None = None
        self._told = ""

    def begin(self) -> None:
        self.sandbox.start(self.case.start)

    def play(self, move: Move) -> None:
        by_a_person = move.kind in ("approve", "refuse", "grant_root", "resume")
        self.draft.actor = move.values.get("by", _PERSON) if by_a_person else self.case.caller
        self._told = move.kind
        getattr(self, move.kind)(move.values)
        self.history.append(f"line {move.node.line}: {self._told}")

    def call(self, values: Values) -> None:
        tool = values["call"]
        request = requests.AskCall(tool=tool, **_only(values, "arguments estimate key local"))
        ruling = self.sandbox.ask_call(request)
        if not self._is_released(tool, ruling, values):
            return
        if not (values.get("open") or ruling.result):
            report = _only(values, "result error cost external truncated")
            if "error" not in report:
                report.setdefault("result", Json.of({"step": ruling.step}))
            result = requests.CallResult(**report)
            reporting.report_call(self.draft, ruling.decided.id, result, self.world)

    def turn(self, values: Values) -> None:
        provider, model = values["turn"]
        request = requests.AskTurn(provider=provider, model=model, estimate=values.get("estimate"))
        ruling = self.sandbox.ask_turn(request)
        if self._is_released(f"{provider}/{model}", ruling, values) and not values.get("open"):
            usage = values.get("usage") or Json.of({"input_tokens": 0, "output_tokens": 0})
            metering = _only(values, "usage_format served_model provider_tools")
            result = requests.TurnResult(
                action=values.get("action", "call"), usage=usage, **metering
            )
            reporting.report_turn(self.draft, ruling.decided.id, result, self.world)

    def _is_released(self, name: str, ruling: Ruling, values: Values) -> bool:
        decided, expected = ruling.decided, values.get("expect", {"verdict": "allow"})
        self.matched.update(ruling.matched)
        view = describe_ruling(ruling, self.draft)
        actual = {
            "verdict": decided.verdict,
            "rule": decided.rule,
            "code": decided.code,
            "argument": decided.argument,
            "approvers": tuple({group for need in view.needs for group in need.approvers}),
            "quorum": max((need.quorum for need in view.needs), default=1 * ("quorum" in expected)),
            "would": tuple(dict.fromkeys(would.rule for would in decided.would)),
        }
        _compare(expected, actual, view.reason)
        self._told = f"{name} -> {decided.verdict} ({decided.rule}, {decided.code})"
        if decided.verdict == "ask":
            self._asked = decided.approval
        return decided.verdict == "allow"

    def message(self, values: Values) -> None:
        message = requests.Message(content=values["message"], **_only(values, "external"))
        steering.add_message(self.draft, message, self.world)

    def approve(self, values: Values) -> None:
        self._answer(requests.Answer(decision="approve", scope=values["approve"]), values)

    def refuse(self, values: Values) -> None:
        self._answer(requests.Answer(decision="refuse"), values)

    def _answer(self, answer: requests.Answer, values: Values) -> None:
        if self._asked is None:
            raise UnmetError("an earlier step whose verdict is ask", "none")
        expected = values.get("expect")
        try:
            approving.answer(self.draft, self._asked, answer, values.get("groups", ()))
            actual: str = approving.find_approval(self.draft, self._asked).status
        except ProblemError as refusal:
            if expected is None:
                raise
            actual = refusal.code
        self._told += f" -> {actual}"
        if expected not in (None, actual):
            raise UnmetError(str(expected), actual)

    def grants(self, values: Values) -> None:
        steering.add_grants(self.draft, values["grants"], self.world)

    def grant_root(self, values: Values) -> None:
        steering.grant_root(self.draft, values["grant_root"])

    def end_stage(self, values: Values) -> None:
        if self.draft.state.stage is None:
            raise UnmetError("a stage that is running", "none")
        request = requests.EndStage(status=values["end_stage"])
        stages.end_stage(self.draft, self.draft.state.stage, request, self.world)

    def resume(self, values: Values) -> None:
        steering.resume(self.draft, requests.Resume(**values["resume"]), self.world)

    def wait(self, values: Values) -> None:
        self.draft.now_ms += values["wait"] * 1000
        for key, fact in list(self.draft.facts.changed.items()):
            approving.expire(self.draft, type(fact), key[1:])

    def run(self, values: Values) -> None:
        state = self.draft.state
        actual = {
            "status": state.status,
            "stop": state.stop and state.stop.code,
            "tainted": state.tainted_by is not None,
            "stage": state.stage or "",
            "labels": state.labels,
        }
        _compare(values["run"], actual)


def _only(values: Values, names: str) -> dict[str, Any]:
    return {name: values[name] for name in names.split() if name in values}


def _compare(expected: Values, actual: Values, reason: str = "") -> None:
    if any(_shown(value) != _shown(actual[key]) for key, value in expected.items()):
        telling = {key: value for key, value in actual.items() if value or key in expected}
        raise UnmetError(_line(expected), _line(telling), reason)


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(sorted(value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value or "none")


def _line(values: Values) -> str:
    return ", ".join(f"{key}: {_shown(value)}" for key, value in values.items())
