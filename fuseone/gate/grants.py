"""Grants: leave for a call in a tainted run, on terms that outside text had no part in."""

import re
from collections import Counter
from decimal import Decimal
from typing import Any

from fuseone.gate.findings import Call, DecisionContext, Finding
from fuseone.gate.requests import NewGrant
from fuseone.policy.model import RANK, Policy, Tool
from fuseone.trail.digests import Digests
from fuseone.trail.effort import MARK_US, spend
from fuseone.trail.parts import Content, Grant
from fuseone.trail.values import Json

MAX_TERMS = 64

_ARGUMENT = re.compile(r"[A-Za-z_$][A-Za-z0-9_.$-]{0,63}")  # it is sealed, so it cannot be prose
_AMOUNT = re.compile(r"(?:0|[1-9][0-9]{0,29})(?:\.[0-9]{1,30})?")


def make_grant(
    request: NewGrant, terms: Content | None, scene_policy: Policy, digests: Digests
) -> Grant:
    """Raises ValueError, with a message for the caller, where the grant is unsound."""
    tool = scene_policy.tools.get(request.tool)
    if tool is None:
        raise ValueError(f"a grant names the tool {request.tool!r}, which is not declared")
    equal = {} if request.equal is None else request.equal.value
    if not isinstance(equal, dict):
        raise ValueError("a grant's `equal` must be an object from argument to value")
    _check_names(tool, [*equal, *request.at_most, *request.free])
    _check_freedom(tool, request.free, bound=bool(equal or request.at_most))
    spend(MARK_US * len(equal))
    return Grant(
        tool.name,
        request.times,
        terms,
        equal=tuple((name, _mark(digests, equal[name])) for name in sorted(equal)),
        at_most=tuple((name, int(most)) for name, most in sorted(request.at_most.items())),
        free=tuple(sorted(request.free)),
    )


def _check_names(tool: Tool, names: list[str]) -> None:
    if len(names) > MAX_TERMS:
        raise ValueError(f"a grant can name at most {MAX_TERMS} arguments")
    schema = tool.fences and tool.fences.schema
    for name, count in Counter(names).items():
        if not _ARGUMENT.fullmatch(name):
            raise ValueError(f"{name[:80]!a} in the grant for {tool.name} is not an argument name")
        if count > 1:
            raise ValueError(f"the grant for {tool.name} names {name!r} more than once")
        if schema and schema.arguments and name not in schema.arguments:
            known = ", ".join(sorted(schema.arguments))
            raise ValueError(f"{tool.name} has no argument {name!r}; it has {known}")


def _check_freedom(tool: Tool, free: tuple[str, ...], *, bound: bool) -> None:
    if free and not bound and RANK[tool.effect] > RANK["write"]:
        raise ValueError(
            f"{tool.name} is {tool.effect}, so its grant must bind an argument "
            "with `equal` or `at_most`"
        )
    needs = tool.vouching and tool.vouching.needs
    for name in free:
        if needs and name in needs.targets:
            raise ValueError(
                f"{name!r} names a target of {tool.name}, so it cannot be free: put it in `equal`"
            )


def _mark(digests: Digests, value: Any) -> str:
    return digests.mark("grant", Json.of(value).fingerprint)


def find_grant(call: Call, ctx: DecisionContext) -> Finding | None:
    """The first grant that has times left and whose terms the call meets."""
    assert call.tool is not None
    for position, (step, grant) in enumerate(ctx.state.grants):
        if grant.tool == call.tool.name and grant.times > 0 and _meets(call, grant, ctx.digests):
            return Finding("allow", "taint", "granted", because=(step,), grant=position)
    return None


def _meets(call: Call, grant: Grant, digests: Digests) -> bool:
    arguments = call.arguments.value
    # A bound argument that is left out would take the tool's default, which nobody granted.
    bound = {name for name, _ in (*grant.equal, *grant.at_most)}
    return (
        isinstance(arguments, dict)
        and arguments.keys() - grant.free == bound
        and all(_is_at_most(arguments[name], most) for name, most in grant.at_most)
        and all(_mark(digests, arguments[name]) == mark for name, mark in grant.equal)
    )


def _is_at_most(value: Any, most_micros: int) -> bool:
    """A negative amount never passes: it could turn a payment into a charge."""
    if type(value) in (int, float) or (isinstance(value, str) and _AMOUNT.fullmatch(value)):
        return 0 <= Decimal(str(value)) <= Decimal(most_micros).scaleb(-6)
    return False
