"""Finding a value in stored content, for the runs that nobody tagged with their subject."""

import asyncio
import json
import re
import unicodedata
from collections.abc import Iterator

from fuseone.gate.draft import Draft
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.erasure.scanning import Item, scan
from fuseone.service.erasure.views import MOST_NAMED_RUNS, Match, Matches, Search
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail.acts import ContentSearched

MOST_REFS_SHOWN = 20
MOST_LAYERS = 8  # of JSON inside a JSON string

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])++')


async def search_content(service: Service, who: Caller, request: Search) -> Matches:
    """A search tells something of all content, so it is sealed before it begins."""
    who.require_everywhere("admin")
    await service.act(who, _seal_search)
    wanted = _folded(request.value.strip())
    pattern = re.compile(re.escape(wanted) if request.partial else _standing_alone(wanted))
    matches = Matches([], searched=0, passed_over=0, more=False)
    async for page in scan(service):
        holding, passed_over = await asyncio.to_thread(_search_page, page, wanted, pattern)
        matches.searched += len(page)
        matches.passed_over += passed_over
        for item in holding:
            _add(matches, item)
        if matches.more:
            break
    return matches


async def _seal_search(work: UnitOfWork, chain: Draft) -> None:
    chain.seal(ContentSearched())


def _add(matches: Matches, item: Item) -> None:
    runs = matches.runs
    if not runs or runs[-1].run != item.run:
        if len(runs) == MOST_NAMED_RUNS:
            matches.more = True
            return
        runs.append(Match(item.run, item.agent, 0, []))
    runs[-1].items += 1
    if runs[-1].items <= MOST_REFS_SHOWN:
        runs[-1].refs.append(item.ref)


def _standing_alone(wanted: str) -> str:
    """Erasing ann@example.com must not take joann@example.com.

    Only ASCII continues a word here, since many scripts put no space between words.
    """
    before, after = "(?<![a-z0-9])", "(?![a-z0-9])"
    if "@" in wanted:
        before, after = before + "(?<![a-z0-9][._+-])", after + "(?![.-][a-z0-9])"
    starts, ends = (edge.isascii() and edge.isalnum() for edge in (wanted[0], wanted[-1]))
    return before * starts + re.escape(wanted) + after * ends


def _search_page(
    items: list[Item], wanted: str, pattern: re.Pattern[str]
) -> tuple[list[Item], int]:
    """The items that match, and how many others hold the value all the same."""
    holding, passed_over = [], 0
    for item in items:
        near = False
        for text in _readings(item.raw or b""):
            if wanted in text:
                near = True
                if pattern.search(text):
                    holding.append(item)
                    break
        else:
            passed_over += near
    return holding, passed_over


def _readings(raw: bytes) -> Iterator[str]:
    """Tools often return JSON inside a string, so escapes are undone one layer after another."""
    text = raw.decode()
    for _ in range(MOST_LAYERS):
        yield _folded(text)
        text, escapes = _ESCAPES.subn(lambda found: json.loads(f'"{found[0]}"'), text)
        if not escapes:
            return


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
