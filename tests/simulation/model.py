"""A second, tiny account of what the Gate must answer. It shares no code with the first.

Money is in hundredths. `page` brings outside content in. `email` needs a person only in a tainted
run, unless a person's message named its address. `pay` always needs one, and taint blocks it. The
agent `watched` is in monitor mode.
"""

from dataclasses import dataclass, field

WRITES = {"email", "pay"}


@dataclass(frozen=True)
class Question:
    run: str
    id: str
    tool: str
    number: int  # stands for the arguments, and for the address in them
    hold: int = 0
    key: str | None = None

    @property
    def terms(self):
        return self.tool, self.number, self.hold, self.key


@dataclass
class Call:
    question: Question
    cost: int = 0
    state: str = "open"  # then done, failed, no_effect or unknown
    has_result: bool = False


@dataclass
class Approval:
    id: str
    status: str = "pending"  # then approve, refuse or expired


@dataclass
class Run:
    agent: str
    ceiling: int
    parent: str | None
    predecessor: str | None = None
    successor: str | None = None
    status: str = "running"
    tainted: bool = False
    secondhand: bool = False  # its first taint was its predecessor's
    vouched: set = field(default_factory=set)
    approvals: dict = field(default_factory=dict)  # by terms
    refused: set = field(default_factory=set)  # tools with their numbers
    charging: set = field(default_factory=set)  # tools that have cost money

    def move_on(self):
        """After a write, a message or a resume, an expired approval is no answer any more."""
        self.approvals = {
            terms: each for terms, each in self.approvals.items() if each.status != "expired"
        }


class Installation:
    def __init__(self):
        self.runs, self.calls = {}, {}
        self.notes = []  # each one's agent, and whether its run was tainted

    def line(self, id):
        return [id, *self.line(self.runs[id].parent)] if id else []

    def founder(self, id):
        """The same for all runs that are linked."""
        before = self.runs[id].parent or self.runs[id].predecessor
        return self.founder(before) if before else id

    def figures(self, id):
        """Spent and held by the run and all below it."""
        calls = [call for call in self.calls.values() if id in self.line(call.question.run)]
        held = sum(call.question.hold for call in calls if call.state == "open")
        return sum(call.cost for call in calls), held

    def repeated(self, asked):
        """The releases that may have done what this call would do."""

        def same(other):
            if asked.key:
                agents = self.runs[other.run].agent, self.runs[asked.run].agent
                return other.key == asked.key and agents[0] == agents[1]
            linked = self.founder(other.run) == self.founder(asked.run)
            return linked and (other.tool, other.number) == (asked.tool, asked.number)

        acted = [call for call in self.calls.values() if call.state != "no_effect"]
        return [c for c in acted if {asked.tool, c.question.tool} <= WRITES and same(c.question)]

    def verdict(self, asked):
        run = self.runs[asked.run]
        if run.status != "running":
            return "park" if run.status == "parked" else "block"
        free = not asked.hold and asked.tool not in run.charging
        room = (
            [] if free else [(self.runs[r].ceiling, *self.figures(r)) for r in self.line(asked.run)]
        )
        reached = any(spent >= most or spent + asked.hold > most for most, spent, _ in room)
        crowded = any(spent + held + asked.hold > most for most, spent, held in room)
        unvouched = asked.tool == "email" and run.tainted and asked.number not in run.vouched
        enforced = run.agent != "watched"
        approval = run.approvals.get(asked.terms)
        refused = (asked.tool, asked.number) in run.refused
        said = approval.status if approval else "refuse" if refused else None
        if said in ("refuse", "expired") or (crowded and not reached):
            return "block"
        if enforced and asked.tool == "pay" and run.tainted:
            return "block"
        if self.repeated(asked):
            return "skip"
        needs_a_person = enforced and (asked.tool == "pay" or unvouched) and said != "approve"
        return "park" if reached else "ask" if needs_a_person else "allow"

    def follow(self, asked, decision):
        run = self.runs[asked.run]
        if decision.verdict == "allow":
            self.calls[asked.id] = Call(asked)
            run.approvals.pop(asked.terms, None)
            if asked.tool in WRITES:
                run.move_on()
            if asked.tool == "page":
                self.taint(asked.run)
        elif decision.verdict == "ask":
            run.approvals[asked.terms] = Approval(decision.approval)
        elif decision.verdict == "park":
            run.status = "parked"
        elif decision.code == "approval_expired":
            told = run.approvals.get(asked.terms)
            if told and told.status == "expired":
                del run.approvals[asked.terms]

    def report(self, call, state, cost, external):
        if external or call.question.tool == "page":
            self.taint(call.question.run)
        if cost:
            self.runs[call.question.run].charging.add(call.question.tool)
        # A call that is done and still takes a report is so on a person's word, which stands.
        call.state = "done" if call.state == "done" else state
        call.cost, call.has_result = cost, state == "done"

    def start(self, id, run):
        self.runs[id] = run
        if run.predecessor:
            self.runs[run.predecessor].successor = id
        for source in filter(None, (run.predecessor, run.parent)):
            if self.runs[source].tainted:
                self.taint(id, secondhand=source == run.predecessor)

    def taint(self, id, secondhand=False):
        run = self.runs[id]
        if not run.tainted:
            run.tainted, run.secondhand = True, secondhand
        if run.parent:
            self.taint(run.parent)
        if run.successor:
            self.taint(run.successor, secondhand=True)

    def message(self, id, number, external):
        run = self.runs[id]
        if external or any(self.runs[above].tainted for above in self.line(id)[1:]):
            self.taint(id)
        if not (external or (run.tainted and (run.parent or run.secondhand))):
            run.vouched.add(number)
        run.move_on()

    def cancel(self, id):
        for each, run in self.runs.items():
            if id in self.line(each):
                run.status = "cancelled"
