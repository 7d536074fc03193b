"""One run in an installation of its own, in memory. Policy tests are played in it.

It keeps what the service keeps in tables beside the runs: idempotency keys, shared budgets,
limits and memory notes. What any of them means is decided by the commands that the service calls.
"""

from fuseone.gate.budgets import budgets_over
from fuseone.gate.commands import asking, memory, starting
from fuseone.gate.commands.asking import Ruling
from fuseone.gate.draft import Draft, Note, World
from fuseone.gate.limits import CountsInMemory
from fuseone.gate.requests import AskCall, AskTurn, StartRun
from fuseone.gate.state import Facts, RunState
from fuseone.policy.model import MEMORY_SAVE, Policy
from fuseone.trail.digests import Digests
from fuseone.trail.parts import Limit, Link

RUN = "test"


class Sandbox:
    def __init__(self, policy: Policy, actor: str, now_ms: int) -> None:
        self.run = Draft(RunState(RUN), Facts(), Digests(bytes(32)), policy, actor, now_ms)
        self.world = World({RUN: self.run}, policy)
        self._claims: dict[str, tuple[tuple[str, str], ...]] = {}

    def start(self, request: StartRun) -> None:
        starting.start(self.run, request, self.world)
        if request.input and memory.begins_with_lookup(self.run, request):
            memory.opening_lookup(self.run, request.input, self.world)

    def ask_turn(self, request: AskTurn) -> Ruling:
        self._read_budgets()
        return asking.ask_turn(self.run, request, self.world)

    def ask_call(self, request: AskCall) -> Ruling:
        run, world = self.run, self.world
        self._read_budgets()
        world.key, world.claims, world.counts = None, (), CountsInMemory.of([run])
        if request.tool in memory.MEMORY_TOOLS:
            return self._ask_memory(request)
        if request.key:
            world.key = run.mark("key", request.key)
            world.claims = self._claims.get(world.key, ())
        ruling = asking.ask_call(run, request, world)
        if world.key and asking.claims_its_key(run, ruling):
            self._claims[world.key] = ((RUN, ruling.decided.id), *world.claims)
        return ruling

    def _ask_memory(self, request: AskCall) -> Ruling:
        ruling, state = memory.ask_memory(self.run, request, self.world), self.run.state
        if ruling.result and request.tool == MEMORY_SAVE.name:
            note = Note(Link(RUN, ruling.step), request.arguments, state.tainted_by, state.labels)
            self.world.notes = (note, *self.world.notes)
        return ruling

    def _read_budgets(self) -> None:
        self.world.budgets = tuple(
            Limit("cost", most, *self.run.draws.get(name, (0, 0)), 0, budget=name)
            for name, most in budgets_over(self.run, self.world).items()
        )
