"""What the framework adapters have in common."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

from fuseone.client.asynchronous import AsyncRun
from fuseone.client.errors import ApprovalPendingError
from fuseone.client.guarding import blocking_run
from fuseone.client.permits import Exceptions, Turn, UsageFormat, model_name
from fuseone.client.run import CallOptions, Run, TurnOptions
from fuseone.client.values import recordable

_BYTES_PER_TOKEN = 3  # fewer than most text has, so that a hold errs on the high side
_MAX_TOLD = 10
_MAX_PROVIDER_TOOLS = 32
_READ_NOTHING = ("image_generation", "tool_search", "advisor")  # every other may read outside


class AdapterOptions(TypedDict, total=False):
    run: Run | AsyncRun
    provider: str
    participant: str
    retrying: bool
    no_effect: Exceptions


@dataclass(frozen=True)
class Adapter:
    run: Run | AsyncRun | None = None
    provider: str | None = None
    participant: str | None = None
    retrying: bool = False
    no_effect: Exceptions = ()

    @property
    def blocking(self) -> Run:
        return blocking_run(self.run)

    @property
    def awaitable(self) -> AsyncRun:
        return AsyncRun(self.blocking)

    @property
    def call_options(self) -> CallOptions:
        """A call never waits here: `ask` becomes the framework's own pause."""
        options = CallOptions(wait_s=0, no_effect=self.no_effect)
        if self.participant:
            options["participant"] = self.participant
        return options

    def names(self, provider: str, model: str) -> tuple[str, str]:
        provider = re.sub("[^A-Za-z0-9_.:-]", "-", self.provider or provider).lstrip("_.:-")
        return provider or "unknown", model_name(model) or "unknown"

    def ask_turn(
        self,
        provider: str,
        model: str,
        prompt: "PromptSizes",
        max_output_tokens: int | None,
        *,
        retrying: bool = False,
        may_wait: bool = True,
    ) -> "ModelTurn":
        options = TurnOptions(prompt=prompt.composition, retrying=self.retrying or retrying)
        if not may_wait:
            options["wait_s"] = 0
        if self.participant:
            options["participant"] = self.participant
        # With no bound on the output, the agent's `allowance` is the better guess.
        if max_output_tokens:
            tokens = prompt.total // _BYTES_PER_TOKEN
            options["estimate"] = {"input_tokens": tokens, "output_tokens": max_output_tokens}
        run = self.blocking
        turn = run.turn(*self.names(provider, model), **options)
        cap = turn.decision.max_output_tokens
        is_tighter = cap and (max_output_tokens is None or cap < max_output_tokens)
        return ModelTurn(run, turn, prompt.total, cap if is_tighter else None)


class Used(NamedTuple):
    """A turn's usage, as near to the provider's own object as the framework lets it be."""

    usage: Mapping[str, Any] | None
    format: UsageFormat = "fuseone"
    is_whole: bool = True


class ModelTurn(NamedTuple):
    run: Run
    permit: Turn
    prompt_bytes: int
    output_cap: int | None  # the Gate's, where it is tighter than what the caller asked for

    @property
    def told(self) -> str:
        """People's words for the model. They join its instructions for the rest of the run, since
        an adapter's changes to a request are not kept in the conversation."""
        return "\n".join(self.run.told[-_MAX_TOLD:])

    def instruction(self, own: str | None) -> str | None:
        return f"{own or ''}\n\n{self.told}".lstrip("\n") if self.told else own

    def withdraw(self) -> None:
        self.permit.withdraw()

    def report(
        self,
        used: Used,
        output: object,
        *,
        calls_tools: bool,
        provider_tools: Iterable[str] = (),
        served_model: str | None = None,
        partial: bool = False,
    ) -> None:
        """Text is a reply, since only the owner of the run knows whether the conversation is over.
        `provider_tools` has a name for each use of a tool that the provider ran."""
        if not used.usage:  # sizes are a better guess than a hold of nothing
            sizes = {"input_tokens": self.prompt_bytes, "output_tokens": _size(output)}
            used = Used({name: n // _BYTES_PER_TOKEN for name, n in sizes.items()}, is_whole=False)
        uses = Counter(model_name(tool) or "other" for tool in provider_tools)
        self.permit.report(
            "call" if calls_tools else "reply",
            used.usage,
            output,
            usage_format=used.format,
            estimated=not used.is_whole,
            provider_tools=dict(uses.most_common(_MAX_PROVIDER_TOOLS)),
            served_model=served_model,
            partial=partial,
        )
        # Before any of the turn's calls is asked about, since what was read has shaped them.
        if reading := sorted(tool for tool in uses if not tool.startswith(_READ_NOTHING)):
            self.run.message({"provider_tools": reading}, external=True)


class PromptSizes:
    """`parts` pairs each piece of the conversation with the tool whose result it is, if any."""

    def __init__(self, instruction: object, parts: Iterable[tuple[str | None, object]]) -> None:
        sizes: Counter[str | None] = Counter()
        for tool, content in parts:
            sizes[tool] += _size(content)
        self.total = _size(instruction) + sizes.total()
        self.composition = {
            "instruction_bytes": _size(instruction),
            "input_bytes": sizes.pop(None, 0),
            "tools": {tool: {"sent_bytes": size} for tool, size in sizes.most_common(1000)},
        }


def _size(content: object) -> int:
    if content is None:
        return 0
    text = content if isinstance(content, str) else json.dumps(recordable(content)[0])
    return len(text.encode(errors="replace"))


def split_usage(
    input_tokens: int, output: int, *, read: int, written: int, written_for_an_hour: int = 0
) -> Used:
    """From a framework's counts, whose input includes the cache, to the Gate's own format.
    Frameworks put a zero where the provider sent nothing."""
    written = max(written, written_for_an_hour)
    cached = read + written
    usage = {
        "input_tokens": input_tokens - cached if cached <= input_tokens else input_tokens,
        "cache_read_tokens": read,
        "cache_write_tokens": written - written_for_an_hour,
        "cache_write_1h_tokens": written_for_an_hour,
        "output_tokens": output,
    }
    is_whole = input_tokens > 0 and cached <= input_tokens
    return Used(usage if any(usage.values()) else None, is_whole=is_whole)


def pause(pending: ApprovalPendingError) -> dict[str, object]:
    """What a framework's pause carries to the application."""
    decision = pending.decision
    return {"approval": decision.approval, "link": pending.link, "reason": decision.reason}
