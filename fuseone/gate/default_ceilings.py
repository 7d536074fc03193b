"""The ceilings of a run that is started with `items`, and of each further attempt."""

from decimal import Decimal

from msgspec.structs import astuple, replace

from fuseone.gate.state import RunState
from fuseone.policy.model import DEFAULT_CEILINGS, Agent, Rates
from fuseone.trail.money import LARGEST_AMOUNT
from fuseone.trail.parts import Axis, Ceilings

AXES: tuple[Axis, ...] = ("cost", "tokens", "turns", "calls", "steps")
_LARGEST = {"cost": LARGEST_AMOUNT * 1_000_000, "tokens": 10**12}
_LARGEST_COUNT = 10**9  # a step's number is a 32-bit integer


def cost_of_items(items: int, allowance_micros: int) -> int:
    """Items times the allowance, and a quarter more."""
    return -(-items * allowance_micros * 5 // 4)


def default_ceilings(agent: Agent, items: int | None, rates: Rates) -> Ceilings:
    """With `items`, the ceilings that no author chose grow with the work, so that cost binds first.

    They stay finite, since they are all that bounds a model with no rate or a loop of free calls.
    """
    if not (items and (agent.allowance_micros or agent.continuations)):
        return agent.ceilings
    figures = dict(zip(AXES, astuple(agent.ceilings), strict=True))
    times, buys = items, 0
    if agent.allowance_micros:
        cost = figures["cost"] = _capped(
            agent, "cost", cost_of_items(items, agent.allowance_micros)
        )
        times = max(items, -(-cost // DEFAULT_CEILINGS.cost_micros))
        buys = _most_tokens(cost, rates)
    for axis in set(AXES[1:]) - agent.chosen_ceilings:
        figures[axis] = _capped(agent, axis, max(figures[axis] * times, buys * (axis == "tokens")))
    return Ceilings(*figures.values())


def _most_tokens(cost_micros: int, rates: Rates) -> int:
    """What the money buys at the lowest price of a token in the pack."""
    prices = (p for rate in rates.models.values() for p in (rate.input, rate.cache_read) if p)
    lowest = min(prices, default=None)
    return int(Decimal(cost_micros) / lowest) + 1 if lowest else 0


def _capped(agent: Agent, axis: Axis, amount: int) -> int:
    return min(amount, agent.max_ceilings.get(axis, amount), _LARGEST.get(axis, _LARGEST_COUNT))


def with_another_attempt(agent: Agent, state: RunState) -> Ceilings:
    """The default turns ceiling has room for one attempt, so it grows with each. No other does."""
    ceilings, invocation = state.ceilings, state.invocation
    if not (agent.continuations and invocation):
        return ceilings
    default = agent.continuations.turns * (agent.continuations.max + 1)
    each = default * invocation.items
    if (agent.ceilings.turns, ceilings.turns) != (default, each * invocation.attempt):
        return ceilings
    return replace(ceilings, turns=_capped(agent, "turns", ceilings.turns + each))
