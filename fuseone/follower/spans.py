"""Steps to spans, under OpenTelemetry's conventions for generative AI.

A span is made at the step that ends it, from that step and earlier ones of its run, and takes its
id from a seal. So the same steps always give the same spans, and nothing but a cursor is saved:
a run that is met half-way is read again from its start.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from fuseone.follower import protobuf as pb
from fuseone.follower.feed import Step
from fuseone.follower.protobuf import CLIENT, INTERNAL, Context
from fuseone.trail.seal import from_time

Data = dict[str, Any]
History = Callable[[str, int], Iterable[Step]]  # a run's steps, up to one

MAX_RUNS = 100_000  # remembered at once

# The conventions' names for providers that are usually called otherwise.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "google": "gcp.gen_ai",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}

_read_data = msgspec.json.Decoder(Data).decode
_to_ms = lru_cache(maxsize=1024)(from_time)


class _Begun(NamedTuple):
    """A call, turn or approval that has not ended."""

    at: str
    parent: Context
    described: bytes
    kind: int = INTERNAL


@dataclass(slots=True)
class _Run:
    context: Context  # of its own span
    parent: Context
    described: bytes  # on each of its spans
    agent: str = ""
    started_at: str = ""
    seq: int = 0
    asked_in: Context | None = None  # where its last decision belongs
    begun: dict[str | int, _Begun] = field(default_factory=dict)

    def span(self, step: Step, begun: _Begun, more: bytes = b"", id: bytes = b"") -> bytes:
        rest = begun.described + self.described + pb.attribute("fuseone.step", step.seq) + more
        if begun.parent not in (self.context, self.parent):
            rest += pb.link(self.context)
        id = id or bytes.fromhex(step.seal[:16])
        return pb.span(begun.parent, id, begun.kind, _to_ms(begun.at), _to_ms(step.at), rest)

    def begin(self, key: str | int, step: Step, described: bytes, kind: int = INTERNAL) -> None:
        self.begun[key] = _Begun(step.at, self.asked_in or self.context, described, kind)

    def end(self, key: str | int, step: Step, more: bytes, error: str | None = None) -> bytes:
        """After an error another report may come, whose span starts where this one ends."""
        begun = self.begun.pop(key, None)
        if begun is None:  # its beginning is damaged
            return b""
        if error:
            self.begun[key] = begun._replace(at=step.at)
            more += pb.error(error)
        return self.span(step, begun, more)


def _callers(data: Data) -> Context | None:
    """Where in its own trace the caller was."""
    if "trace" not in data:
        return None
    return Context(bytes.fromhex(data["trace"]), bytes.fromhex(data.get("parent_span", "")))


def _provider(name: str | None) -> str | None:
    return _PROVIDERS.get(name or "", name)


@lru_cache(maxsize=4096)
def _decision(
    verdict: str, rule: str, code: str, policy: str, tool: str | None, model: str | None
) -> bytes:
    return pb.name(f"decide {tool or model or 'undeclared'}") + pb.attributes(
        {
            "fuseone.verdict": verdict,
            "fuseone.rule": rule,
            "fuseone.code": code,
            "fuseone.policy": policy,
            "gen_ai.tool.name": tool,
            "gen_ai.request.model": model,
        }
    )


def _decided(run: _Run, step: Step, data: Data) -> bytes:
    # A caller that gives the context in which it started the run means the run.
    asked_in = _callers(data)
    run.asked_in = asked_in if asked_in and asked_in != run.parent else run.context
    tool, model = data.get("tool"), data.get("model")
    described = _decision(data["verdict"], data["rule"], data["code"], data["policy"], tool, model)
    more = pb.identifier("fuseone.turn.id" if model else "gen_ai.tool.call.id", data["id"])
    return run.span(step, _Begun(step.at, run.asked_in, described), more)


@lru_cache(maxsize=4096)
def _tool(name: str, effect: str) -> bytes:
    return pb.name(f"execute_tool {name}") + pb.attributes(
        {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "fuseone.effect": effect,
        }
    )


def _tool_called(run: _Run, step: Step, data: Data) -> bytes:
    id = pb.identifier("gen_ai.tool.call.id", data["id"])
    run.begin(data["id"], step, _tool(data["tool"], data["effect"]) + id)
    return b""


def _tool_answered(run: _Run, step: Step, data: Data) -> bytes:
    more = _cost(data) + pb.attribute("fuseone.external", data.get("external"))
    return run.end(data["id"], step, more, data.get("error", {}).get("code"))


@lru_cache(maxsize=4096)
def _model(provider: str, model: str, max_tokens: int | None) -> bytes:
    return pb.name(f"chat {model}") + pb.attributes(
        {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _provider(provider),
            "gen_ai.request.model": model,
            "gen_ai.request.max_tokens": max_tokens,
        }
    )


def _model_called(run: _Run, step: Step, data: Data) -> bytes:
    described = _model(data["provider"], data["model"], data.get("max_output_tokens"))
    run.begin(data["id"], step, described + pb.identifier("fuseone.turn.id", data["id"]), CLIENT)
    return b""


def _cost(data: Data) -> bytes:
    return pb.attribute("fuseone.cost_micros", data.get("cost_micros", 0))


def _usage(data: Data) -> bytes:
    """Steps count each token once. The conventions count cached tokens among the input too."""
    if (usage := data.get("usage")) is None:
        return b""
    read = usage.get("cache_read_tokens", 0)
    written = usage.get("cache_write_tokens", 0) + usage.get("cache_write_1h_tokens", 0)
    return pb.attributes(
        {
            "gen_ai.response.model": data.get("served_model"),
            "gen_ai.usage.input_tokens": usage.get("input_tokens", 0) + read + written,
            "gen_ai.usage.output_tokens": usage.get("output_tokens", 0),
            "gen_ai.usage.cache_read.input_tokens": read or None,
            "gen_ai.usage.cache_creation.input_tokens": written or None,
            "fuseone.estimated": bool(data.get("estimated")) or None,
            "fuseone.unpriced": data.get("unpriced"),
        }
    )


def _turn_reported(run: _Run, step: Step, data: Data) -> bytes:
    return run.end(data["id"], step, _cost(data) + _usage(data), data.get("code"))


def _outcome_unknown(run: _Run, step: Step, data: Data) -> bytes:
    """It has no usage, since a late report would then count the tokens twice."""
    return run.end(data["id"], step, b"", "outcome_unknown")


def _approval_requested(run: _Run, step: Step, data: Data) -> bytes:
    about = {"fuseone.approval": f"{step.run}.{step.seq}", "fuseone.rule": ",".join(data["rules"])}
    run.begin(step.seq, step, pb.name("approval") + pb.attributes(about))
    return b""


def _approval_decided(run: _Run, step: Step, data: Data) -> bytes:
    return run.end(data["approval"], step, pb.attribute("fuseone.answer", data["decision"]))


def _ended(run: _Run, step: Step, data: Data) -> bytes:
    status = step.kind.removeprefix("run_")
    described = pb.name(f"invoke_agent {run.agent}".strip()) + pb.attributes(
        {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": "fuseone",
            "fuseone.status": status,
            "fuseone.code": data.get("code"),
        }
    )
    error = pb.error(data["code"]) if status == "failed" else b""
    begun = _Begun(run.started_at or step.at, run.parent, described)
    return run.span(step, begun, error, run.context.span)


_ENDINGS = ("run_finished", "run_failed", "run_cancelled")
_BY_KIND: dict[str, Callable[[_Run, Step, Data], bytes]] = {
    "gate_decided": _decided,
    "tool_called": _tool_called,
    "tool_answered": _tool_answered,
    "model_called": _model_called,
    "model_proposed": _turn_reported,
    "provider_failed": _turn_reported,
    "outcome_unknown": _outcome_unknown,
    "approval_requested": _approval_requested,
    "approval_decided": _approval_decided,
    **dict.fromkeys(_ENDINGS, _ended),
}


class Tracer:
    def __init__(self, history: History) -> None:
        self._history = history
        self._runs: OrderedDict[str, _Run] = OrderedDict()

    def spans(self, steps: Iterable[Step]) -> list[bytes]:
        """Encoded. Each chain's steps must come in order."""
        return [span for step in steps if (span := self._take(step))]

    def _take(self, step: Step) -> bytes:
        run = self._runs.pop(step.run, None)
        if step.kind == "run_started":
            run = self._started(step)
        elif run is None or run.seq != step.seq - 1:
            if step.kind not in _BY_KIND:
                return b""
            run = self._reread(step.run, step.seq - 1)
        span = _apply(run, step)
        if step.kind not in _ENDINGS or run.begun:
            self._runs[step.run] = run
            if len(self._runs) > MAX_RUNS:
                self._runs.popitem(last=False)
        return span

    def _reread(self, id: str, last: int) -> _Run:
        mark = sha256(id.encode()).digest()  # stands in for a first step that is damaged
        described = pb.attribute("gen_ai.conversation.id", id)
        run = _Run(Context(mark[16:], mark[:8]), Context(mark[16:], b""), described)
        for step in self._history(id, last):
            run = self._started(step) if step.kind == "run_started" else run
            _apply(run, step)
        return run

    def _started(self, step: Step) -> _Run:
        data, seal = _read_data(step.data), bytes.fromhex(step.seal)
        parent = self._parent(data) or Context(seal[16:], b"")
        described = pb.attributes(
            {
                "gen_ai.conversation.id": step.run,
                "gen_ai.agent.name": data["agent"],
                "fuseone.currency": data["currency"],
            }
        )
        return _Run(Context(parent.trace, seal[:8]), parent, described, data["agent"], step.at)

    def _parent(self, data: Data) -> Context | None:
        """The caller's span, or the parent run's if the caller named no other."""
        callers = _callers(data)
        if "parent" not in data:
            return callers
        id = data["parent"]["run"]
        above = self._runs.get(id) or self._reread(id, 1)
        return above.context if above.agent and callers in (None, above.parent) else callers


def _apply(run: _Run, step: Step) -> bytes:
    run.seq, handle = step.seq, _BY_KIND.get(step.kind)
    return handle(run, step, _read_data(step.data)) if handle else b""
