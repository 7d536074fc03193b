"""Our reading of usage objects, against that of `genai-prices` and against any JSON at all."""

from random import Random
from typing import get_args

import pytest
from genai_prices.data import providers
from msgspec.structs import astuple

from fuseone.gate.requests import UsageFormat
from fuseone.gate.usage import MAX_TOKENS, read_usage
from tests.support.in_memory import a_run

# A field holds the figure of the narrowest thing that `genai-prices` counts it towards.
FIGURES = {
    "cache_write_1h_tokens": 400,
    "cache_write_5m_tokens": 600,
    "cache_write_tokens": 1000,
    "cache_read_tokens": 3000,
    "input_tool_tokens": 70,
    "output_citation_tokens": 50,
    "output_reasoning_tokens": 200,
    "web_searches": 3,
    "input_tokens": 10_000,
    "output_tokens": 700,
}
FORMATS = {
    "cache_creation_input_tokens": "anthropic",
    "prompt_tokens": "openai-chat",
    "inputTokens": "bedrock",
    "promptTokenCount": "gemini",
    "total_input_tokens": "gemini",
    "tokens": "cohere",
    "billed_units": "cohere",
}
EXTRACTORS = {
    f"{provider.id}:{extractor.api_flavor}": (provider.id, extractor)
    for provider in providers
    for extractor in provider.extractors or ()
    if any(each.dest == "input_tokens" for each in extractor.mappings)  # not pages or seconds
}


def as_path(path):
    return [path] if isinstance(path, str) else list(path)


def put(into, path, value):
    name, *rest = path
    if not rest:
        into[name] = value
    elif isinstance(rest[0], str):
        put(into.setdefault(name, {}), rest, value)
    else:  # the item of a list that has a certain field
        into.setdefault(name, []).append({rest[0].field: rest[0].match.equals, rest[1]: value})


def usage_for(extractor):
    """An object with every field that the extractor reads and that we have a price for."""
    counted = {}
    for each in extractor.mappings:
        if each.dest in FIGURES or each.required:
            path = as_path(each.path)
            counted.setdefault(repr(path), (path, set()))[1].add(each.dest)
    usage = {}
    for path, towards in counted.values():
        put(usage, path, next((n for name, n in FIGURES.items() if name in towards), 0))
    return usage


def test_the_comparison_covers_many_providers():
    assert len({provider for provider, _ in EXTRACTORS.values()}) > 30


@pytest.mark.parametrize("name", EXTRACTORS)
def test_we_read_what_genai_prices_reads(name):
    provider, extractor = EXTRACTORS[name]
    usage, response, root = usage_for(extractor), {}, as_path(extractor.root)
    put(response, root, usage)
    _, theirs = extractor.extract(response)
    sent = {"billed_units": usage} if root[-1] == "billed_units" else usage
    format = next((FORMATS[sign] for sign in FORMATS if sign in sent), "openai-responses")

    ours = read_usage(sent, "anthropic" if name.endswith(":anthropic") else format, provider)

    used = ours.usage
    figures = {
        "input_tokens": used.total - used.output_tokens,
        "cache_read_tokens": used.cache_read_tokens,
        "cache_write_tokens": used.cache_write_tokens + used.cache_write_1h_tokens,
        "cache_write_1h_tokens": used.cache_write_1h_tokens,
        "output_tokens": used.output_tokens,
        "web_searches": ours.provider_tools.get("web_search", 0),
    }
    assert figures == {figure: getattr(theirs, figure, 0) or 0 for figure in figures}
    assert ours.doubts <= ({"usage_incomplete"} if not used.output_tokens else set())


NAMES = sorted(
    {"iterations", "type", "total_tokens", "ttl"}
    | {
        name
        for _, extractor in EXTRACTORS.values()
        for each in extractor.mappings
        for name in as_path(each.path)
        if isinstance(name, str)
    }
)


def anything(random, depth):
    if not depth or random.random() < 0.6:
        return random.choice([None, True, -1, 0, 7, 900, 1.5, 1e300, 10**13, "12", "x", [], {}])
    if random.random() < 0.3:
        return [anything(random, depth - 1) for _ in range(3)]
    return {name: anything(random, depth - 1) for name in random.sample(NAMES, 6)}


@pytest.mark.parametrize("format", get_args(UsageFormat))
def test_no_usage_is_refused_and_none_is_free_in_silence(format):
    random = Random(format)
    for _ in range(300):
        usage = {name: anything(random, 2) for name in random.sample(NAMES, 12)}

        reading = read_usage(usage, format)

        assert all(0 <= count <= 4 * MAX_TOKENS for count in astuple(reading.usage))
        assert reading.usage.total or reading.doubts


def test_what_a_cut_stream_did_not_count_is_taken_from_the_estimate():
    run = a_run()
    turn = run.asks_turn(estimate={"input_tokens": 100, "output_tokens": 50})

    run.reports_turn(turn, usage={"input_tokens": 1000, "output_tokens": 1}, estimated=True)

    assert (run.view.spend.tokens, run.view.spend.estimated) == (1050, "0.003750")
