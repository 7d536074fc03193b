"""What a turn costs. The live service, replay and policy tests all come here."""

import re
from collections import Counter
from math import ceil
from typing import TypeVar

from msgspec.structs import replace

from fuseone.gate.requests import TurnResult
from fuseone.gate.state import Question
from fuseone.gate.usage import MAX_TOKENS, read_usage
from fuseone.policy.model import Rate, Rates
from fuseone.trail.kinds import ModelProposed, OutcomeUnknown, ProviderFailed
from fuseone.trail.money import LARGEST_AMOUNT
from fuseone.trail.parts import Doubt, ToolUses, Usage

Report = TypeVar("Report", ModelProposed, ProviderFailed)
Settlement = TypeVar("Settlement", ModelProposed, ProviderFailed, OutcomeUnknown)

MAX_PROVIDER_TOOLS = 32

# With one of these, the counts are not the whole story, so the turn costs at least its hold.
_UNCOUNTED: frozenset[Doubt] = frozenset(["usage_missing", "usage_unreadable", "usage_incomplete"])
_FROM_RATES: frozenset[Doubt] = frozenset(["priced_as_asked", "fee_missing"])
_DATE = re.compile(r"[-@]\d{4}-?\d{2}-?\d{2}$")


def price(usage: Usage, rate: Rate | None, tools: tuple[ToolUses, ...] = ()) -> int:
    """Millionths, rounded up once. A model with no rate costs nothing."""
    if rate is None:
        return 0
    tier = rate.for_prompt(usage.total - usage.output_tokens)
    exact = (
        usage.input_tokens * tier.input
        + usage.cache_read_tokens * tier.cache_read
        + usage.cache_write_tokens * tier.cache_write
        + usage.cache_write_1h_tokens * tier.cache_write_1h
        + usage.output_tokens * tier.output
        + sum(each.uses * rate.fees.get(each.tool, 0) * 1_000_000 for each in tools)
    )
    return min(ceil(exact), LARGEST_AMOUNT * 1_000_000)


def settle(step: Report, result: TurnResult, question: Question, rates: Rates) -> Report:
    """The step, with the usage that the result reports and what that costs."""
    if result.error and not (result.usage or result.estimated or result.provider_tools):
        return step  # the provider turned the request away, which is free
    given = result.usage.value if result.usage else None
    usage, counted_tools, found = read_usage(given, result.usage_format, step.provider)
    doubts = set(found)
    if result.error and doubts == {"usage_missing"} and not result.estimated:
        doubts.clear()  # a refusal with zeros for its usage
    elif result.estimated and not doubts & _UNCOUNTED:
        doubts.add("usage_incomplete")
    if doubts & _UNCOUNTED:
        usage = _filled_in(usage, question)
    stated = Counter({tool.lower(): times for tool, times in result.provider_tools.items()})
    uses = (Counter(counted_tools) | stated).most_common(MAX_PROVIDER_TOOLS)
    counted = replace(
        step,
        served_model=result.served_model or step.model,
        usage=usage,
        provider_tools=tuple(ToolUses(tool, min(n, MAX_TOKENS)) for tool, n in sorted(uses)),
        estimated=tuple(doubts),
    )
    return _charged(counted, question, rates)


def settle_overdue(id: str, question: Question, rates: Rates) -> OutcomeUnknown:
    """A call or turn that passed its deadline costs its hold, until a late result corrects that."""
    step = OutcomeUnknown(id, question.held_micros, question.held_tokens)
    if question.effect:
        return step
    unpriced = rates.of(*question.name.split("/", 1)) is None
    return replace(step, usage=_filled_in(Usage(), question), unpriced=unpriced)


def reprice(step: Settlement, question: Question, old: Rates, new: Rates) -> Settlement:
    """A recorded step at a draft's rates and hold. Where the draft changes neither, the recorded
    cost stands, even if an earlier release worked it out differently."""
    if isinstance(step, OutcomeUnknown):
        return settle_overdue(step.id, question, new)  # type: ignore[return-value]
    if step.usage is None:
        return step
    drafted = _charged(step, question, new)
    if _UNCOUNTED.isdisjoint(step.estimated) and drafted == _charged(step, question, old):
        return step
    return drafted


def _filled_in(usage: Usage, question: Question) -> Usage:
    """What was not counted is taken from the estimate that the turn was admitted with."""
    input = min(question.held_input_tokens, question.held_tokens)
    output = max(usage.output_tokens, question.held_tokens - input)
    if usage.total > usage.output_tokens:
        return replace(usage, output_tokens=output)
    return Usage(input, output_tokens=output)


def _charged(step: Report, question: Question, rates: Rates) -> Report:
    rate, is_own = _rate(rates, step.provider, step.model, step.served_model or step.model)
    cost = price(step.usage or Usage(), rate, step.provider_tools)
    doubts = set(step.estimated) - _FROM_RATES
    if not is_own:
        doubts.add("priced_as_asked")
    if rate and any(each.tool not in rate.fees for each in step.provider_tools):
        doubts.add("fee_missing")
    reported = step.reported_cost_micros if isinstance(step, ModelProposed) else None
    if doubts & _UNCOUNTED:
        cost = max(cost, question.held_micros, reported or 0)
    step = replace(step, cost_micros=cost, unpriced=rate is None, estimated=tuple(sorted(doubts)))
    # One millionth is what two ways of rounding can differ by.
    return step if reported is None else replace(step, cost_differs=abs(reported - cost) > 1)


def _rate(rates: Rates, provider: str, asked: str, served: str) -> tuple[Rate | None, bool]:
    """The rate, and whether it is the served model's own. Gateways put the provider before the
    served name, and providers put a date after it: neither makes it another model."""
    bare = served if served == asked else served.removeprefix(f"{provider}/")
    if rate := rates.of(provider, bare) or rates.of(provider, served):
        return rate, True
    undated = (_DATE.sub("", bare), _DATE.sub("", served))
    rate = rates.of(provider, asked)
    if rate is None:
        return rates.of(provider, undated[0]), True
    return rate, asked in undated
