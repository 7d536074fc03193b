"""Typed vouching: in a tainted run, a call may go only where a trusted source pointed.

A mark is the keyed digest of a source, a kind and a value. Steps carry the marks that their
content vouches for, and a call passes when the run holds a mark for each of its targets.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from fuseone.gate.findings import Call, DecisionContext, Finding
from fuseone.gate.state import RunState, Vouch
from fuseone.policy.hosts import host_of
from fuseone.policy.model import RANK, Agent, Policy, Tool
from fuseone.policy.results import items_within
from fuseone.policy.shapes import SHAPES, links, sites, spelt_links
from fuseone.policy.vouching import SECRETS, Needs, Source, Target, Voucher
from fuseone.trail.digests import Digests
from fuseone.trail.effort import MARK_US, spend
from fuseone.trail.parts import Effect
from fuseone.trail.values import Json

# Past any of these limits less is vouched for, never more.
MAX_MARKS = 512  # in one step
MAX_CLAIMS = 256  # targets and links in one call
MAX_INPUT_CHARACTERS = 100_000
MAX_CALL_BYTES = 262_144
MAX_CONTENT_BYTES = 2_097_152  # an input or a result

# No kind in a policy can have these names.
_LINK = "$link"
_HOST = "$host"


class _Claim(NamedTuple):
    """One value of a call that something must have vouched for."""

    code: str
    argument: str | None
    kind: str
    value: str | None  # absent where the argument holds something that names nothing
    sources: Sequence[Source] = ("input",)
    by_host: bool = False


def _host(url: str) -> str | None:
    found = host_of(url)
    return f"{found.name}:{found.port}" if found else None


def _hosts(text: str) -> Iterator[str]:
    return filter(None, map(_host, sites(text)))


_INPUT_SHAPES = {**SHAPES, _HOST: _hosts, _LINK: spelt_links}


def _mark(digests: Digests, source: Source, kind: str, value: str) -> str:
    if kind == "email" and value.isascii():  # Unicode would fold the Kelvin sign into a k
        value = value.lower()
    return digests.mark(f"vouch {source} {kind}", value)


def _sealed(marks: Iterable[str]) -> tuple[str, ...]:
    kept: set[str] = set()
    for mark in marks:
        spend(MARK_US)
        kept.add(mark)
        if len(kept) == MAX_MARKS:
            break
    return tuple(sorted(kept))  # their order in the content is content too


def messages_may_be_tainted(state: RunState, revision: int) -> bool:
    """Whether a message to this run may carry an outsider's words, whatever its sender says.

    A child's messages come from its parent, and either one's taint is the other's by then. A
    successor's may be its tainted predecessor's account of the work so far.
    """
    relayed = state.parent is not None or state.tainted_through == "$predecessor"
    return revision >= 2 and relayed and state.tainted_by is not None


def input_marks(policy: Policy, agent: Agent, content: Json, digests: Digests) -> tuple[str, ...]:
    """What a run's input, or a person's message, vouches for."""
    kinds = _input_kinds(policy, agent)
    if not kinds or len(content.raw) > MAX_CONTENT_BYTES:
        return ()
    text = "\n".join(_strings(content.value, keys=False))
    if len(text) > MAX_INPUT_CHARACTERS:  # cut between lines: half an address is another address
        text = text[:MAX_INPUT_CHARACTERS].rpartition("\n")[0]
    return _sealed(
        _mark(digests, "input", kind, value)
        for kind in kinds
        for value in _INPUT_SHAPES[kind](text)
    )


def _input_kinds(policy: Policy, agent: Agent) -> list[str]:
    kinds = set()
    for name in agent.reach:
        tool = policy.tools.get(name)
        if needs := tool and tool.vouching and tool.vouching.needs:
            kinds |= {each.kind for each in needs.targets.values() if "input" in each.sources}
            kinds |= {_LINK, "quoted"} if needs.title else {_LINK}
            kinds |= {_HOST for each in needs.targets.values() if each.by_host}
    return [kind for kind in _INPUT_SHAPES if kind in kinds]


def result_marks(tool: Tool, result: Json, digests: Digests) -> tuple[str, ...]:
    """What the named fields of a tool's result vouch for."""
    if tool.vouching is None or len(result.raw) > MAX_CONTENT_BYTES:
        return ()
    return _sealed(
        _mark(digests, voucher.source, voucher.kind, value)
        for voucher in tool.vouching.vouchers
        for value in _recorded(voucher, result.value)
    )


def _recorded(voucher: Voucher, result: Any) -> Iterator[str]:
    within = voucher.within
    for record in items_within(result, within) if voucher.json else _follow(result, within):
        if _meets(record, voucher):
            for found in _follow(record, voucher.field):
                for name in filter(None, map(_name, found if isinstance(found, dict) else [found])):
                    yield from SHAPES[voucher.kind](name) if voucher.prose else (name,)


def _meets(record: Any, voucher: Voucher) -> bool:
    return isinstance(record, dict) and all(
        _spelt(record.get(member)) == wanted for member, wanted in voucher.where.items()
    )


def _follow(value: Any, way: Sequence[str]) -> list[Any]:
    """The values at a dotted path. A list on the way stands for each of its items."""
    found = _items(value)
    for member in way:
        found = [x for item in found if isinstance(item, dict) for x in _items(item.get(member))]
    return found


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _name(value: Any) -> str | None:
    return str(value) if type(value) in (str, int) else None


def _spelt(value: Any) -> str | None:
    return str(value).lower() if isinstance(value, bool) else _name(value)


def _strings(value: Any, *, keys: bool) -> Iterator[str]:
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, list):
            stack += reversed(item)
        elif isinstance(item, dict):
            stack += [*reversed(item.values()), *(item if keys else ())]


def vouch_for(call: Call, effect: Effect, ctx: DecisionContext) -> Finding | None:
    """Whether a call may pass the taint check. None where its tool has not opted in."""
    tool = call.tool
    needs = tool and tool.vouching and tool.vouching.needs
    if not tool or not needs or RANK[effect] > RANK["write"]:
        return None
    if SECRETS in ctx.state.labels:
        return Finding("ask", "taint", "secrets_read")
    if len(call.arguments.raw) > MAX_CALL_BYTES or not isinstance(call.arguments.value, dict):
        return Finding("ask", "taint", "unvouched")
    claims = list(islice(_claims(tool, needs, call.arguments.value), MAX_CLAIMS + 1))
    if len(claims) > MAX_CLAIMS:
        return Finding("ask", "taint", "unvouched")

    spend(MARK_US * len(claims))
    # Every mark is looked up before any is judged, so the store loads those it lacks in one go.
    steps = [_vouching_step(claim, ctx) for claim in claims]
    for claim, step in zip(claims, steps, strict=True):
        if step is None:
            return Finding("ask", "taint", claim.code, argument=claim.argument)
    return Finding("allow", "taint", "vouched", because=tuple(sorted(set(filter(None, steps)))))


def _claims(tool: Tool, needs: Needs, arguments: dict[str, Any]) -> Iterator[_Claim]:
    aimless = True
    for name, target in needs.targets.items():
        for item in _items(arguments.get(name)):
            aimless = False
            value = _target_of(item, target)
            yield _Claim("unvouched", name, target.kind, value, target.sources, target.by_host)
    if aimless:
        title = _name(arguments.get(needs.title)) if needs.title else None
        yield _Claim("unvouched", needs.title or next(iter(needs.targets)), "quoted", title)

    schema = tool.fences and tool.fences.schema
    declared = {*needs.targets, needs.title, *needs.free, *(schema.arguments if schema else ())}
    for name, value in arguments.items():
        rest = None if name in needs.free else _beside_target(value, needs.targets.get(name))
        shown, written = (name, rest) if name in declared else (None, {name: rest})
        for text in _strings(written, keys=True):
            yield from (_Claim("unvouched_link", shown, _LINK, link) for link in links(text))


def _target_of(item: Any, target: Target) -> str | None:
    if target.field is None:
        return _name(item)
    return _name(item.get(target.field)) if isinstance(item, dict) else None


def _beside_target(value: Any, target: Target | None) -> Any:
    """What an argument holds apart from its target, which has a claim of its own."""
    if target is None:
        return value
    objects = (item for item in _items(value) if isinstance(item, dict))
    return [{k: v for k, v in item.items() if k != target.field} for item in objects]


def _vouching_step(claim: _Claim, ctx: DecisionContext) -> int | None:
    if claim.value is None:
        return None
    marks = [_mark(ctx.digests, source, claim.kind, claim.value) for source in claim.sources]
    sources = list(claim.sources)
    if claim.by_host and (host := _host(claim.value)):
        marks.append(_mark(ctx.digests, "input", _HOST, host))
        sources.append("input")
    facts = [ctx.facts.get(Vouch, mark) for mark in marks]
    # Release 1.0.0 sealed marks for every message, also in runs that are still open.
    last_trusted = (
        ctx.state.tainted_by if messages_may_be_tainted(ctx.state, ctx.revision) else None
    )
    for source, fact in zip(sources, facts, strict=True):
        if fact and not (source == "input" and last_trusted and fact.step > last_trusted):
            return fact.step
    return None
