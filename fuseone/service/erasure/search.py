"""Finding a value in stored content, for the runs that nobody tagged with their subject."""

import html
import json
import re
import unicodedata
from base64 import b64decode
from binascii import a2b_qp
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal
from urllib.parse import unquote

from fuseone.gate.draft import Draft
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.erasure.scanning import scan
from fuseone.service.erasure.views import MOST_NAMED_RUNS, Match, Matches, Search
from fuseone.service.process.subprocesses import SEARCHING
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.pacing import in_slices, turn
from fuseone.store.queries.content import Item
from fuseone.trail.acts import ContentSearched

# `passed_over` is an item that holds the value only inside a longer word.
Outcome = Literal["match", "passed_over", "absent"]

MOST_REFS_SHOWN = 20
MOST_LAYERS = 8  # of one encoding inside another
LARGE_BYTES = 64 * 1024  # searching a larger item would hold up the Gate

# Each finds stretches of one encoding, and undoes them.
_ESCAPES: dict[re.Pattern[str], Callable[[str], str]] = {
    re.compile(r'(?>\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])++'): lambda text: json.loads(f'"{text}"'),
    re.compile(r"(?>%[0-9a-fA-F]{2})++"): unquote,
    re.compile(r"&#?\w{1,32};"): html.unescape,
}
_QUOTED_PRINTABLE = re.compile(r"(?>=[0-9A-F]{2}|=\r?\n)++")
_BASE64 = re.compile(
    r"(?>[A-Za-z0-9+/_-]{4}){16,}+(?>\r?\n[A-Za-z0-9+/]++)++|[A-Za-z0-9+/_-]{16,}+"
)
_SIGN_OF_ENCODING = re.compile(r"[\\%&=]|[A-Za-z0-9+/_-]{16}")  # most items have none


async def search_content(service: Service, who: Caller, request: Search) -> Matches:
    """A search tells something of all content, so it is sealed before it begins."""
    who.require_everywhere("admin")
    await service.act(who, _seal_search)
    wanted = _folded(request.value.strip())
    inside = re.compile(_literally(wanted))
    pattern = inside if request.partial else re.compile(_standing_alone(wanted))
    matches = Matches([], searched=0, passed_over=0, more=False)
    async for page in scan(service):
        texts = [item.raw or b"" for item in page]
        if max(map(len, texts)) > LARGE_BYTES:
            async with turn():
                found = await SEARCHING.call(_search_all, texts, inside, pattern)
        else:
            found = await in_slices(_search(text, inside, pattern) for text in texts)
        matches.searched += len(page)
        matches.passed_over += found.count("passed_over")
        for item, outcome in zip(page, found, strict=True):
            if outcome == "match":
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


def _literally(wanted: str) -> str:
    """A URL's query writes a space as a plus."""
    return "[ +]".join(map(re.escape, wanted.split(" ")))


def _standing_alone(wanted: str) -> str:
    """Erasing ann@example.com must not take joann@example.com.

    Only ASCII continues a word here, since many scripts put no space between words.
    """
    before, after = "(?<![a-z0-9])", "(?![a-z0-9])"
    if "@" in wanted:
        before, after = before + "(?<![a-z0-9][._+-])", after + "(?![.-][a-z0-9])"
    starts, ends = (edge.isascii() and edge.isalnum() for edge in (wanted[0], wanted[-1]))
    return before * starts + _literally(wanted) + after * ends


def _search_all(
    items: list[bytes], inside: re.Pattern[str], pattern: re.Pattern[str]
) -> list[Outcome]:
    return [_search(item, inside, pattern) for item in items]


def _search(item: bytes, inside: re.Pattern[str], pattern: re.Pattern[str]) -> Outcome:
    outcome: Outcome = "absent"
    for text in map(_folded, _readings(item.decode())):
        if inside.search(text):
            if pattern.search(text):
                return "match"
            outcome = "passed_over"
    return outcome


def _readings(text: str, layers: int = MOST_LAYERS) -> Iterator[str]:
    """The text, and then with its encodings undone, one layer after another."""
    yield text
    if not _SIGN_OF_ENCODING.search(text):
        return
    for _ in range(layers):
        before = text
        for escapes, undo in _ESCAPES.items():
            if (plainer := escapes.sub(lambda found, undo=undo: undo(found[0]), text)) != text:  # type: ignore[misc]
                yield (text := plainer)
        if text == before:
            break
    # Ordinary text often looks like these two, so what they give is read apart.
    if _QUOTED_PRINTABLE.search(text):
        yield _QUOTED_PRINTABLE.sub(lambda found: a2b_qp(found[0]).decode(errors="replace"), text)
    if layers > 1 and (decoded := "\n".join(_from_base64(text))):
        yield from _readings(decoded, layers // 2)


def _from_base64(text: str) -> Iterator[str]:
    for found in _BASE64.finditer(text):
        with suppress(ValueError):  # it is no Base64, or holds no text
            yield b64decode(found[0] + "==", b"-_").decode()


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
