"""Finds addresses, names and quoted phrases in prose.

What vouches is read narrowly, and what counts as a link broadly, so that doubt asks a person.
Every pattern here takes time in proportion to its text.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping

from fuseone.trail.effort import spend

_TOKEN = re.compile(r"[^\s<>\"“”`]+")
_OPENERS = "([{'\u2018*"
_CLOSERS = ")]}'\u2019*.,;:!?"

_HOST = r"(?>[a-z0-9-]++\.)++"
_EMAIL = re.compile(rf"[a-z0-9_%+.'-]++@{_HOST}[a-z]{{2,}}", re.ASCII | re.IGNORECASE)
# A bare name needs an ending that no file has: `notes.md` and `backup.zip` can be registered.
_URL = re.compile(
    rf"https?://\S+|(?:www\.{_HOST}[a-z]{{2,}}|{_HOST}(?:com|org|net|edu|gov|io))(?:[:/?#]\S*)?",
    re.ASCII | re.IGNORECASE,
)
# As a host fence reads a host, it may hold an underscore.
_SITE = re.compile(_URL.pattern.replace("[a-z0-9-]", "[a-z0-9_-]"), _URL.flags)
_HANDLE = re.compile(r"[@#]\w[\w.-]*")
_QUOTED = re.compile(
    r"""(?<!\w)(?:
        '((?>[^'\n]|(?<=\w)'(?=\w)){1,200}+)'
      | "([^"\n]{1,200}+)"
      | `([^`\n]{1,200}+)`
      | \u201c([^\u201c\u201d\n]{1,200}+)\u201d
      | \u2018((?>[^\u2018\u2019\n]|\u2019(?=\w)){1,200}+)\u2019
    )(?!\w)""",
    re.VERBOSE,
)
# After a lower-case word or a comma, so not the word that merely starts a sentence.
_PROPER_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]++(?![\w@/-]|\.\w)")

_LINK = re.compile(
    r"""://|^//\w|\]\(.|^\\\\\w|\b(?:href|src)=
      | \b(?:https?|mailto|tel|sms|data|javascript|file):.
      | [\w-]\.(?!(?:docx?|xlsx?|pptx?|pdf|txt|csv|json|png|jpe?g)$)[^\W\d_]{2}
      | \d\.\d{1,3}\.\d{1,3}\.\d""",
    re.VERBOSE | re.IGNORECASE,
)
# Browsers drop these from a host name, and read the ideographic full stop as a dot.
_UNSEEN = re.compile(
    r"[\xad\u034f\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufeff]"
)
_WIDE_DOT = re.compile(r"\u3002(?=[A-Za-z0-9])")


def _tokens(text: str) -> Iterator[str]:
    spend(len(text) / 8)
    return (found[0].lstrip(_OPENERS).rstrip(_CLOSERS) for found in _TOKEN.finditer(text))


def _emails(text: str) -> Iterator[str]:
    return filter(_EMAIL.fullmatch, _tokens(text))


def _urls(text: str, shape: re.Pattern[str] = _URL) -> Iterator[str]:
    for url in filter(shape.fullmatch, _tokens(text.replace("](", " "))):  # a Markdown link's too
        yield from _spellings(url)


def sites(text: str) -> Iterator[str]:
    """The URLs whose hosts vouch under `match: host`."""
    return _urls(text, _SITE)


def _spellings(url: str) -> tuple[str, ...]:
    return (url,) if "://" in url else (url, f"https://{url}", f"http://{url}")


def _handles(text: str, sign: str) -> Iterator[str]:
    for token in _tokens(text):
        if token.startswith(sign) and _HANDLE.fullmatch(token):
            yield from (token, token[1:])


def _quoted(text: str) -> Iterator[str]:
    return ("".join(groups) for groups in _QUOTED.findall(text))


def _channels(text: str) -> Iterator[str]:
    yield from _handles(text, "#")
    yield from (phrase for phrase in _quoted(text) if _HANDLE.fullmatch(f"#{phrase}"))


def _users(text: str) -> Iterator[str]:
    yield from _handles(text, "@")
    yield from _PROPER_NAME.findall(text)


def links(text: str) -> Iterator[str]:
    """Every token that a reader's program might turn into a link, mail addresses included."""
    if not text.isascii():
        text = _WIDE_DOT.sub(".", _UNSEEN.sub("", unicodedata.normalize("NFKC", text)))
    return filter(_LINK.search, _tokens(text))


def spelt_links(text: str) -> Iterator[str]:
    """The links of a text, in each spelling that leads to the same place."""
    for link in links(text):
        yield from _spellings(link) if _URL.fullmatch(link) else (link,)


# The kinds that a run's input can vouch for. Any other is an id, which never comes from prose.
SHAPES: Mapping[str, Callable[[str], Iterator[str]]] = {
    "email": _emails,
    "url": _urls,
    "user": _users,
    "channel": _channels,
    "quoted": _quoted,
}
