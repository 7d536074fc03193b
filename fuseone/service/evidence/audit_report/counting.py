"""Counts a report's figures from whole chains of steps, one chain at a time."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from fuseone.service.evidence.audit_report.figures import Event, Figures
from fuseone.trail import acts, kinds
from fuseone.trail.seal import Step

UNDECLARED = "(undeclared tool)"
RUNS_SPEND = "(the run's spend)"


class Period(NamedTuple):
    start_ms: float
    end_ms: float  # left out

    def holds(self, step: Step) -> bool:
        return self.start_ms <= step.at_ms < self.end_ms


class RunCount:
    """It remembers only what a later step can refer to, so a long run takes no more memory."""

    def __init__(self, figures: Figures, period: Period, started: kinds.RunStarted) -> None:
        self._figures, self._period = figures, period
        self._agent, self._policy = started.agent, started.policy
        self._is_counted = False
        self._asked_about = ""  # by the latest decision, which a request or a release follows
        self._pending: dict[int, Event] = {}
        self._released: dict[str, str] = {}  # the tool or model of each that has no result yet
        self._charged: dict[str, tuple[str, Counter[str]]] = {}  # what a late result would replace
        figures.currency = started.currency or figures.currency

    def read(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if step.at_ms < self._period.end_ms:
                self._take(step, self._period.holds(step))
        if waiting := sum(self._period.holds(each.step) for each in self._pending.values()):
            self._figures.requests[self._agent]["waiting"] += waiting

    def _take(self, step: Step, counts: bool) -> None:
        figures, agent = self._figures, self._agent
        match data := step.data:
            case kinds.GateDecided():
                model = data.model and f"{data.provider}/{data.model}"
                self._asked_about = model or data.tool or UNDECLARED
                if counts:
                    self._decided(step, data)
            case kinds.ToolCalled() | kinds.ModelCalled():
                self._released[data.id] = self._asked_about
            case kinds.ToolAnswered() | kinds.ModelProposed() | kinds.ProviderFailed():
                self._settled(data, counts)
            case kinds.OutcomeUnknown():
                self._settled(data, counts)
            case kinds.ApprovalRequested():
                tool = self._asked_about if data.effect else RUNS_SPEND
                self._pending[step.seq] = Event(step, agent, tool, data.rules)
                if counts:
                    figures.requests[agent]["asked"] += 1
            case kinds.ApprovalAnswered() if counts:
                self._answered(step, self._pending.get(data.approval), "approve", data.groups)
            case kinds.ApprovalDecided():
                request = self._pending.pop(data.approval, None)
                if counts:
                    figures.requests[agent]["covered" if data.covered_by else data.decision] += 1
                if counts and data.decision in ("approve", "refuse") and not data.covered_by:
                    self._answered(step, request, data.decision, data.groups)
            case _ if counts:
                self._take_rarer(step)

    def _take_rarer(self, step: Step) -> None:
        figures, event = self._figures, Event(step, self._agent)
        match data := step.data:
            case kinds.RunStarted():
                self._own_row()["started"] += 1
            case kinds.ContentOpened():
                _opened(figures, event)
            case kinds.ContentErased():
                figures.erased[self._agent, data.ground]["items" if data.ref else "runs"] += 1
            case kinds.RunResumed() | kinds.RootGranted() | kinds.OutcomeRecorded():
                figures.interventions.add(event)
            case kinds.Correction() | kinds.RunCancelled(code="cancelled"):
                figures.interventions.add(event)

    def _own_row(self) -> Counter[str]:
        row = self._figures.runs[self._agent, self._policy]
        row["runs"] += not self._is_counted
        self._is_counted = True
        return row

    def _decided(self, step: Step, data: kinds.GateDecided) -> None:
        row = self._own_row()
        row[data.verdict] += 1
        row["decisions"] += 1
        if data.verdict == "block":
            self._figures.blocked.add(Event(step, self._agent, self._asked_about))
        found = [(data.rule, data.code, "blocked")] if data.verdict == "block" else []
        found += [(w.rule, w.code, "monitored") for w in data.would if w.verdict == "block"]
        for rule, code, measure in found:
            self._figures.blocks[self._agent, self._asked_about, rule, code][measure] += 1

    def _answered(
        self, step: Step, request: Event | None, decision: str, groups: tuple[str, ...]
    ) -> None:
        request = request or Event(step, self._agent)
        wait_s = max(step.at_ms - request.step.at_ms, 0) // 1000  # replicas' clocks may differ
        row = self._figures.approvers[step.actor, groups]
        row[decision] += 1
        row["own"] += getattr(step.data, "self_approved", False)
        self._figures.waits[step.actor, groups].add(wait_s)
        self._figures.answers.add(request._replace(step=step, wait_s=wait_s))

    def _settled(
        self,
        data: kinds.ToolAnswered
        | kinds.ModelProposed
        | kinds.ProviderFailed
        | kinds.OutcomeUnknown,
        counts: bool,
    ) -> None:
        """A later report replaces the charge for a failed call or an unknown outcome."""
        name, earlier = self._released.pop(data.id, ""), self._charged.pop(data.id, None)
        charge = Counter(cost_micros=data.cost_micros, unpriced=int(getattr(data, "unpriced", 0)))
        if isinstance(data, kinds.OutcomeUnknown) or getattr(data, "estimated", False):
            charge.update(estimates=1, estimated_micros=data.cost_micros)
        match data:
            case kinds.ToolAnswered():
                name = data.tool
                if data.error and data.cost_micros:
                    self._charged[data.id] = name, charge
            case kinds.ModelProposed():
                name = f"{data.provider}/{data.served_model}"
            case kinds.ProviderFailed():
                name = f"{data.provider}/{data.model}"
            case kinds.OutcomeUnknown():
                self._charged[data.id] = name, charge
        if counts and earlier:
            self._figures.spend[self._agent, earlier[0]].subtract(earlier[1])
        if counts and charge.total():
            self._figures.spend[self._agent, name].update(charge)


def _opened(figures: Figures, event: Event) -> None:
    figures.openers[event.step.actor]["opened"] += 1
    figures.openings.add(event)


class InstallationCount:
    """Read its chain, then the runs, and then call `finish`."""

    def __init__(self, figures: Figures, period: Period) -> None:
        self._figures, self._period = figures, period
        self._holds: dict[int, Event] = {}
        self._proposal: list[Event] = []  # the latest, and its approvals
        self._loaded: dict[str, list[Event]] = {}  # how each earlier version last came in force
        self._at_start = ""  # the version in force as the period began

    def read(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if step.at_ms >= self._period.end_ms:
                continue
            if isinstance(step.data, acts.LegalHoldPlaced):
                self._holds[step.seq] = Event(step)
            elif isinstance(step.data, acts.LegalHoldReleased):
                self._holds.pop(step.data.hold, None)
            (self._take if self._period.holds(step) else self._take_earlier)(Event(step))

    def _take_earlier(self, event: Event) -> None:
        match event.step.data:
            case acts.PolicyProposed():
                self._proposal = [event]
            case acts.PolicyApproved():
                self._proposal.append(event)
            case acts.PolicyRejected():
                self._proposal = []
            case acts.PolicyLoaded(policy=policy):
                own = [each for each in self._proposal if _policy_of(each) == policy]
                self._loaded[policy], self._at_start = [*own, event], policy
                self._proposal = []

    def _take(self, event: Event) -> None:
        figures = self._figures
        match event.step.data:
            case acts.PolicyLoaded() | acts.PolicyApprovalSet():
                figures.policy_changes.add(event)
            case acts.PolicyProposed() | acts.PolicyApproved() | acts.PolicyRejected():
                figures.policy_changes.add(event)
            case acts.HaltSet() | acts.HaltLifted():
                figures.interventions.add(event)
            case kinds.ContentOpened():
                _opened(figures, event)
            case acts.ExportMade(content=True) | acts.ExportMade(form="report"):
                figures.disclosures.add(event)
            case acts.SubjectExported() | acts.ListOpened() | acts.ContentSearched():
                figures.disclosures.add(event)
            case acts.PolicyReplayed():
                figures.disclosures.add(event)
            case acts.ErasureOrdered() | acts.ErasureCompleted():
                figures.erasures.add(event)
            case kinds.ContentErased(ground=ground):
                figures.erased[acts.INSTALLATION, ground]["items"] += 1
            case acts.LegalHoldPlaced() | acts.LegalHoldReleased():
                figures.holds.add(event)

    def finish(self) -> None:
        figures = self._figures
        for event in self._holds.values():
            figures.holds_in_force.add(event)
        for policy in {self._at_start, *(policy for _, policy in figures.runs)}:
            for event in self._loaded.get(policy, ()):
                figures.earlier_policies.add(event)
        for event in self._proposal:  # its author counts, though the rest came in the period
            if _policy_of(event) in map(_policy_of, figures.policy_changes.events):
                figures.earlier_policies.add(event)


def _policy_of(event: Event) -> str | None:
    return getattr(event.step.data, "policy", None)
