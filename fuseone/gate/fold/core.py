"""The trail is the state: how each kind of step changes a run. No policy is consulted here."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from fuseone.gate.state import Facts, Question, RunState
from fuseone.trail.parts import Content, Data
from fuseone.trail.seal import Step

DAY_MS = 86_400_000
MAX_TELLS = 10

# Days since 1970, agent, kind (`rule`, `tool` or `model`), its name, and what is measured.
TallyKey = tuple[int, str, str, str, str]
# A limit's counter, and the step and time at which the call was released.
ShareKey = tuple[str, int, int]


class Fold:
    """A run's state, and what the steps applied here add to the figures kept across runs."""

    __slots__ = ("draws", "facts", "shares", "state", "tallies")

    def __init__(self, state: RunState, facts: Facts) -> None:
        self.state = replace(state)
        self.facts = facts
        self.tallies: dict[TallyKey, int] = {}
        self.draws: dict[str, tuple[int, int]] = {}  # shared budget -> change in spent, in held
        self.shares: dict[ShareKey, int] = {}  # the change in each share of a limit

    def apply(self, step: Step) -> None:
        state = self.state
        state.seq, state.seal, state.last_ms = step.seq, step.seal, step.at_ms
        kind = type(step.data)
        if kind in _ACTIVITY:
            state.active_ms = step.at_ms
        if effect := _EFFECTS.get(kind):
            effect(self, step, step.data)

    def tally(self, kind: str, name: str, measure: str, amount: int = 1) -> None:
        if amount:
            key = (self.state.last_ms // DAY_MS, self.state.agent, kind, name, measure)
            self.tallies[key] = self.tallies.get(key, 0) + amount

    def draw(self, budgets: tuple[str, ...], spent_micros: int, held_micros: int) -> None:
        for budget in budgets:
            spent, held = self.draws.get(budget, (0, 0))
            self.draws[budget] = (spent + spent_micros, held + held_micros)

    def share(self, call: Question, sign: int) -> None:
        """Adds a released call to the limits that it falls under, or with -1 takes it off them."""
        for count in call.decided.counts if call.decided else ():
            key = (count.counter, call.released or 0, call.released_ms)
            self.shares[key] = self.shares.get(key, 0) + sign * count.amount_micros

    def warn(self, code: str) -> None:
        self.state.warnings = with_item(self.state.warnings, code)

    def tell(self, words: Content | None) -> None:
        """Keeps a person's words for the run's next decision."""
        if words:
            self.state.tells = (*self.state.tells, words.ref)[-MAX_TELLS:]

    def taint(self, through: str) -> None:
        """Outside content came in at the step being applied."""
        state = self.state
        if state.trusted:
            state.trusted = {}
        if state.tainted_by is None:
            state.tainted_by, state.tainted_through = state.seq, through


D = TypeVar("D", bound=Data)
Effect = Callable[[Fold, Step, D], None]

_EFFECTS: dict[type[Data], Effect[Any]] = {}
_ACTIVITY: set[type[Data]] = set()


def folds(kind: type[D], *, activity: bool = True) -> Callable[[Effect[D]], Effect[D]]:
    """Registers a kind's effect. `activity` is false for steps that are about a run, not by it."""

    def register(effect: Effect[D]) -> Effect[D]:
        _EFFECTS[kind] = effect
        if activity:
            _ACTIVITY.add(kind)
        return effect

    return register


def with_item(items: tuple[str, ...], item: str) -> tuple[str, ...]:
    return items if item in items else (*items, item)
