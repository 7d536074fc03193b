"""Reading the usage objects that providers send. Nothing here refuses one: a turn that has been
paid for is always recorded, and whatever was doubtful about its usage is recorded with it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from msgspec.structs import astuple, replace

from fuseone.gate.requests import UsageFormat
from fuseone.trail.effort import spend
from fuseone.trail.parts import Doubt, Usage

MAX_TOKENS = 10**12

_NUMBER = re.compile(r"\s*\d{1,13}(\.\d*)?\s*", re.ASCII)
_TOOL = re.compile(r"[a-z][a-z_]{0,63}")


class Reading(NamedTuple):
    usage: Usage
    provider_tools: Mapping[str, int]
    doubts: frozenset[Doubt]


class _Fields:
    """One usage object, and what has been noticed while reading it."""

    def __init__(self, fields: Any, provider: str) -> None:
        self.fields, self.provider = fields, provider
        self.doubts: set[Doubt] = set()
        self.tools: Counter[str] = Counter()

    def at(self, path: str, within: Any = None) -> Any:
        value = self.fields if within is None else within
        for name in path.split("."):
            if not isinstance(value, dict):
                if value is not None:
                    self.doubts.add("usage_unreadable")
                return None
            value = value.get(name)
        return value

    def has(self, *paths: str) -> bool:
        return any(self.at(path) is not None for path in paths)

    def count(self, *paths: str, within: Any = None) -> int:
        """`paths` are spellings of one count. If several are given, the largest stands."""
        return max(self.number(self.at(path, within)) for path in paths)

    def number(self, value: Any) -> int:
        if value is None:
            return 0
        if isinstance(value, str) and _NUMBER.fullmatch(value):
            value = float(value)
        if type(value) not in (int, float) or not 0 <= value <= MAX_TOKENS:
            self.doubts.add("usage_unreadable")
            return 0
        if value % 1:
            self.doubts.add("usage_inconsistent")
        whole: int = math.ceil(value)
        return whole

    def entries(self, *paths: str) -> list[dict[str, Any]]:
        """The objects of a list."""
        found = [each for path in paths if (each := self.at(path)) is not None]
        items = [item for each in found for item in (each if isinstance(each, list) else [None])]
        spend(15 * len(items))
        if not all(isinstance(item, dict) for item in items):
            self.doubts.add("usage_unreadable")
        return [item for item in items if isinstance(item, dict)]

    def fresh(self, prompt: int, cached: int) -> int:
        """The prompt less its cached part. If that cannot be a part, it is counted on top."""
        if cached <= prompt:
            return prompt - cached
        self.doubts.add("usage_inconsistent")
        return prompt

    def written(self, total: int, short: int, long: int) -> tuple[int, int]:
        """Cache writes for five minutes and for an hour, from a total and its breakdown."""
        if total and short + long > total:
            self.doubts.add("usage_inconsistent")
        return max(total - long, short), long

    def used(self, tool: str, times: int) -> None:
        if times:
            # A key of the provider's is sealed only if it is plainly a name.
            self.tools[tool if _TOOL.fullmatch(tool) else "other"] += times

    def tool_counts(self, path: str) -> dict[str, Any]:
        counts = self.at(path)
        return counts if isinstance(counts, dict) else {}


def _fuseone(fields: _Fields) -> Usage:
    return Usage(*map(fields.count, Usage.__struct_fields__))


def _openai(fields: _Fields, input: str, output: str, *, cached_too: tuple[str, ...] = ()) -> Usage:
    """Chat Completions and Responses, and the many providers that answer in their image."""
    details = (f"{input}_details", "input_token_details")

    def detail(*names: str) -> list[str]:
        return [f"{part}.{name}" for part in details for name in names]

    read = fields.count(*detail("cached_tokens", "cache_read_input_tokens"), *cached_too)
    written = detail("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
    hour = detail("cache_creation_token_details.ephemeral_1h_input_tokens")
    if cached_too:
        written.append("cache_creation_input_tokens")
        hour.append("cache_creation.ephemeral_1h_input_tokens")
    short, long = fields.written(fields.count(*written), 0, fields.count(*hour))
    prompt = fields.count(input)
    spoken = (f"{output}_details.audio_tokens", "output_token_details.audio_tokens")
    if fields.count(*detail("audio_tokens"), *spoken, "billable_audio_seconds"):
        fields.doubts.add("audio_as_text")
    searches = ("num_search_queries", "tool_calls_details.search_web.invocation")
    fields.used("web_search", fields.count(*searches))
    _server_tools(fields)
    fresh = fields.fresh(prompt, read + short + long)
    return Usage(fresh, read, short, long, _openai_output(fields, prompt, output))


def _openai_output(fields: _Fields, prompt: int, name: str) -> int:
    """Most providers count reasoning as part of the output. A few bill it on top."""
    output, total = fields.count(name), fields.count("total_tokens")
    beside = fields.count("reasoning_tokens")
    reasoning = max(fields.count(f"{name}_details.reasoning_tokens"), beside)
    on_top = (
        total == prompt + output + reasoning
        or (beside and (fields.provider == "perplexity" or fields.has("citation_tokens")))
        or (not total and fields.provider in ("x-ai", "xai") and name == "completion_tokens")
    )
    if reasoning > output and not on_top:
        fields.doubts.add("usage_inconsistent")
        on_top = True
    return output + (reasoning if on_top else 0) + fields.count("citation_tokens")


def _openai_chat(fields: _Fields) -> Usage:
    spellings = ("cached_tokens", "cache_read_input_tokens", "prompt_cache_hit_tokens")
    cached_too = (*spellings, "cached_prompt_text_tokens")
    return _openai(fields, "prompt_tokens", "completion_tokens", cached_too=cached_too)


def _openai_responses(fields: _Fields) -> Usage:
    if fields.count("cache_read_input_tokens", "cache_creation_input_tokens"):
        # These are Anthropic's, whose `input_tokens` leaves the cache out.
        fields.doubts.add("usage_inconsistent")
        return _anthropic(fields)
    return _openai(fields, "input_tokens", "output_tokens")


def _server_tools(fields: _Fields) -> None:
    for name, times in fields.tool_counts("server_tool_use").items():
        fields.used(name.removesuffix("_requests"), fields.number(times))
    for name, times in fields.tool_counts("server_side_tool_usage_details").items():
        fields.used(name.removesuffix("_calls"), fields.number(times))


def _anthropic(fields: _Fields) -> Usage:
    """The counts at the top leave out work on the side, such as a compaction."""
    answering, aside = [Usage()], [Usage()]
    for iteration in fields.entries("iterations"):
        kind = iteration.get("type")
        is_answer = kind in ("message", "fallback_message")
        (answering if is_answer else aside).append(_anthropic_counts(fields, iteration))
        if kind in ("advisor_message", "fallback_message"):  # the work of more than one model
            fields.doubts.add("other_model")
    _server_tools(fields)
    top = _anthropic_counts(fields, fields.fields)
    return _sum([max(top, _sum(answering), key=lambda usage: usage.total), *aside])


def _anthropic_counts(fields: _Fields, counts: dict[str, Any]) -> Usage:
    def count(path: str) -> int:
        return fields.count(path, within=counts)

    short, long = fields.written(
        count("cache_creation_input_tokens"),
        count("cache_creation.ephemeral_5m_input_tokens"),
        count("cache_creation.ephemeral_1h_input_tokens"),
    )
    read = count("cache_read_input_tokens")
    return Usage(count("input_tokens"), read, short, long, count("output_tokens"))


def _sum(usages: list[Usage]) -> Usage:
    return Usage(*(min(sum(each), MAX_TOKENS) for each in zip(*map(astuple, usages), strict=True)))


def _bedrock(fields: _Fields) -> Usage:
    lasting: Counter[bool] = Counter()
    for write in fields.entries("cacheDetails"):
        lasting[write.get("ttl") != "5m"] += fields.count("inputTokens", within=write)
    total = fields.count("cacheWriteInputTokens", "cacheWriteInputTokenCount", "cacheWriteTokens")
    short, long = fields.written(total, lasting[False], lasting[True])
    read = fields.count("cacheReadInputTokens", "cacheReadInputTokenCount", "cacheReadTokens")
    return Usage(fields.count("inputTokens"), read, short, long, fields.count("outputTokens"))


def _both_cases(*names: str) -> tuple[str, ...]:
    """Gemini's API spells its fields in camel case, and its Python SDK in snake case."""
    return (*names, *(re.sub("[A-Z]", r"_\g<0>", name).lower() for name in names))


_GEMINI_PROMPT = (*_both_cases("promptTokenCount"), "total_input_tokens")
_GEMINI_OUTPUT = (*_both_cases("candidatesTokenCount", "responseTokenCount"), "total_output_tokens")
_GEMINI_CACHED = (*_both_cases("cachedContentTokenCount"), "total_cached_tokens")
_GEMINI_TOOL_USE = (*_both_cases("toolUsePromptTokenCount"), "total_tool_use_tokens")
_GEMINI_THOUGHTS = (*_both_cases("thoughtsTokenCount"), "total_thought_tokens")
_GEMINI_TOTAL = (*_both_cases("totalTokenCount"), "total_tokens")
_GEMINI_MODES = _both_cases("promptTokensDetails", "candidatesTokensDetails")


def _gemini(fields: _Fields) -> Usage:
    read = fields.count(*_GEMINI_CACHED)
    fresh = fields.fresh(fields.count(*_GEMINI_PROMPT), read) + fields.count(*_GEMINI_TOOL_USE)
    if any(part.get("modality") == "AUDIO" for part in fields.entries(*_GEMINI_MODES)):
        fields.doubts.add("audio_as_text")
    return Usage(fresh, read, 0, 0, fields.count(*_GEMINI_OUTPUT) + fields.count(*_GEMINI_THOUGHTS))


def _cohere(fields: _Fields) -> Usage:
    """`billed_units` is what is paid for. `tokens` includes some that are free."""
    if fields.has("billed_units"):
        fields.used("search", fields.count("billed_units.search_units"))
        output = fields.count("billed_units.output_tokens")
        return Usage(fields.count("billed_units.input_tokens"), output_tokens=output)
    read = fields.count("cached_tokens")
    fresh = fields.fresh(fields.count("tokens.input_tokens"), read)
    return Usage(fresh, read, output_tokens=fields.count("tokens.output_tokens"))


class _Format(NamedTuple):
    read: Callable[[_Fields], Usage]
    input: tuple[str, ...]  # the spellings of the counts that every whole object has
    output: tuple[str, ...]
    total: tuple[str, ...] = ("total_tokens",)


_FORMATS: Mapping[UsageFormat, _Format] = {
    "anthropic": _Format(_anthropic, ("input_tokens",), ("output_tokens",)),
    "openai-chat": _Format(_openai_chat, ("prompt_tokens",), ("completion_tokens",)),
    "openai-responses": _Format(_openai_responses, ("input_tokens",), ("output_tokens",)),
    "bedrock": _Format(_bedrock, ("inputTokens",), ("outputTokens",), ("totalTokens",)),
    "gemini": _Format(_gemini, _GEMINI_PROMPT, _GEMINI_OUTPUT, _GEMINI_TOTAL),
    "cohere": _Format(
        _cohere,
        ("billed_units.input_tokens", "tokens.input_tokens"),
        ("billed_units.output_tokens", "tokens.output_tokens"),
    ),
    # In our own format, a count that is left out is zero.
    "fuseone": _Format(_fuseone, Usage.__struct_fields__, Usage.__struct_fields__),
}


def read_usage(usage: Any, format: UsageFormat, provider: str = "") -> Reading:
    if not isinstance(usage, dict) or not usage:
        doubt: Doubt = "usage_missing" if usage in (None, {}) else "usage_unreadable"
        return Reading(Usage(), {}, frozenset([doubt]))
    if _fits(usage, format):
        return _read(usage, format, provider)
    # The format was misnamed. Of those that it could be, the one that counts the most stands.
    readings = (_read(usage, each, provider) for each in _FORMATS)
    largest = max(readings, key=lambda reading: reading.usage.total)
    return largest._replace(doubts=frozenset(["usage_unreadable"]))


def _fits(usage: dict[str, Any], format: UsageFormat) -> bool:
    if format == "fuseone":
        return usage.keys() <= set(Usage.__struct_fields__)
    paths = (*_FORMATS[format].input, *_FORMATS[format].output)
    return any(path.partition(".")[0] in usage for path in paths)


def _read(usage: dict[str, Any], name: UsageFormat, provider: str) -> Reading:
    fields, format = _Fields(usage, provider), _FORMATS[name]
    counted, total = format.read(fields), fields.count(*format.total)
    if total > counted.total:  # something was billed that no part shows, and output costs most
        fields.doubts.add("usage_inconsistent")
        counted = replace(counted, output_tokens=counted.output_tokens + total - counted.total)
    if name == "fuseone":
        if None in usage.values():
            fields.doubts.add("usage_incomplete")
    elif not counted.total:  # SDKs put zeros where the provider sent nothing
        fields.doubts.add("usage_missing")
    elif not (total or (fields.has(*format.input) and fields.has(*format.output))):
        fields.doubts.add("usage_incomplete")
    return Reading(counted, dict(fields.tools), frozenset(fields.doubts))
