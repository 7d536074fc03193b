"""`detects`: whether text holds a secret, a card number, an IBAN, a mail address or a link.

Every search takes time in proportion to the text: other people's patterns run in RE2. A card
number or an IBAN is then confirmed by its checksum.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib import import_module
from itertools import islice
from typing import Any

import re2  # type: ignore[import-untyped]
from stdnum import iban, luhn, numdb

from fuseone.policy.functions import UnreadableError
from fuseone.policy.shapes import links
from fuseone.trail.effort import spend

MAX_BYTES = 2 * 2**20  # in one evaluation of a condition
LINK_WEIGHT = 8  # a search for links takes this much longer than the others, and counts so
MAX_CANDIDATES = 5_000  # that are confirmed one by one, in one text

# The plugins of detect-secrets that know a secret by its format. Those that go by entropy or by a
# nearby word also report hashes, ids and prose, which would make a blocking rule unusable.
_PLUGINS = {
    "aws": "AWSKeyDetector",
    "azure_storage_key": "AzureStorageKeyDetector",
    "basic_auth": "BasicAuthDetector",
    "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector",
    "gitlab_token": "GitLabTokenDetector",
    "mailchimp": "MailchimpDetector",
    "npm": "NpmDetector",
    "openai": "OpenAIDetector",
    "private_key": "PrivateKeyDetector",
    "pypi_token": "PypiTokenDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "stripe": "StripeDetector",
    "telegram_token": "TelegramBotTokenDetector",
}
_OTHER_SECRETS = (
    r"\bsk-(?:ant|proj|svcacct|admin)-[\w-]{32}",  # Anthropic, OpenAI
    r"\bgithub_pat_\w{40}",
    r"\bAIza[\w-]{35}",  # Google
    r"\b(?:npm_[A-Za-z0-9]{36}|hf_[A-Za-z]{34})\b",
    r"\beyJ[\w-]{8,}\.eyJ[\w-]{2,}\.[\w-]{16}",  # a signed JSON Web Token
    r"BEGIN ENCRYPTED PRIVATE KEY",
)

# Issuers' prefixes with their lengths. No time in seconds, milliseconds or microseconds since 1970
# has such a prefix, and nor has a date that is written year first.
_ISSUED = re.compile(
    r"""4\d{12}(?:\d{3}){0,2}                                          # Visa
      | (?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}  # Mastercard
      | 3[47]\d{13}                                                    # American Express
      | 3(?:0[0-5]|[689]\d)\d{11}(?:\d\d)?                             # Diners Club
      | (?:35(?:2[89]|[3-8]\d)|220[0-4])\d{12,15}                      # JCB, Mir
      | (?:6011|64[4-9]\d|6[2357]\d\d|50(?:18|20|38))\d{12,15}         # Discover, UnionPay, Maestro
    """,
    re.VERBOSE,
)
# Not within a word or a decimal fraction.
_DIGIT_GROUPS = re.compile(
    r"""[2-6](?<![A-Za-z0-9].)
        (?: (?<!\d\..)\d{12,18} | \d{3}[ .-]\d{4,6}(?:[ .-]\d{1,6}){1,64} )
        (?![A-Za-z0-9])""",
    re.ASCII | re.VERBOSE,
)
_UUID = re.compile(r"(?i)-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}\b")
_IBAN_START = re2.compile(r"\b[A-Za-z]{2}\d\d(?:[ -]?[A-Za-z0-9]){3}")
_ADDRESS = re2.compile(r"[\pL\pN_%+'-]@[\pL\pN-]+(?:\.[\pL\pN-]+)*\.\pL{2,}")
# Unicode's own normalisation would do too, but it can make a text eighteen times as long.
_AS_READ: dict[int, int | None] = {
    **{wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)},
    **dict.fromkeys((0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000), ord(" ")),
    **dict.fromkeys((*range(0x2010, 0x2016), 0x2212), ord("-")),
    **dict.fromkeys((0xAD, *range(0x200B, 0x2010), *range(0x2060, 0x2070), 0xFEFF)),
}


def text_within(value: Any) -> str:
    """Every string, key and whole number inside a value, one a line."""
    found, texts = [value], []
    for item in found:
        if isinstance(item, dict):
            found += (*item, *item.values())
        elif isinstance(item, list):
            found += item
        elif type(item) in (str, int):
            texts.append(str(item))
    return "\n".join(texts)


def _as_read(text: str) -> str:
    """Wide digits, unusual spaces and invisible characters do not hide anything from a reader."""
    spend(len(text) / 15)
    return text if text.isascii() else text.translate(_AS_READ)


def _any_confirmed(candidates: Iterator[str], confirms: Callable[[str], bool]) -> bool:
    for candidate in islice(candidates, MAX_CANDIDATES):
        spend(40)
        if confirms(candidate):
            return True
    if next(candidates, None) is not None:
        raise UnreadableError("text_oversized")
    return False


@cache
def _secrets() -> Any:
    patterns = list(_OTHER_SECRETS)
    for module, name in _PLUGINS.items():
        for each in getattr(import_module(f"detect_secrets.plugins.{module}"), name).denylist:
            # RE2 has no look-ahead. These only keep a longer token from matching, which it may.
            pattern = each.pattern.replace(r"(?!\w)", "").replace(",1024}", "}")
            patterns.append(f"(?i:{pattern})" if each.flags & re.IGNORECASE else pattern)
    # One pattern for all would have so many states that RE2 gave up its fast automaton.
    return [re2.compile(pattern.encode()) for pattern in patterns]


def _has_secret(text: str) -> bool:
    raw = _as_read(text).encode()
    return any(pattern.search(raw) for pattern in _secrets())


def _has_card(text: str) -> bool:
    runs = _DIGIT_GROUPS.findall(_UUID.sub("\n", _as_read(text)))
    numbers = (number for run in runs for number in _numbers(re.split("[ .-]", run)))
    return _any_confirmed(filter(_ISSUED.fullmatch, numbers), luhn.is_valid)


def _numbers(groups: list[str]) -> Iterator[str]:
    """What neighbouring groups spell as a card prints them, since a date or a code may follow."""
    for start in range(len(groups)):
        if len(groups[start]) > 12:
            yield groups[start]
        elif len(groups[start]) == 4:
            for shape in ((4, 4, 4), (4, 4, 4, 3), (4, 4, 1), (6, 5), (6, 4)):
                rest = groups[start + 1 : start + 1 + len(shape)]
                if tuple(map(len, rest)) == shape:
                    yield "".join((groups[start], *rest))


@cache
def _iban_length(country: str) -> int:
    """0 for a country that has none."""
    layout = numdb.get("iban").info(country)[0][1].get("bban", "")
    return sum(map(int, re.findall(r"\d+", layout))) + 4 if layout else 0


def _has_iban(text: str) -> bool:
    text = _as_read(text)

    def candidate(start: int) -> str:
        length = _iban_length(text[start : start + 2].upper())
        return re.sub("[ -]", "", text[start : start + 2 * length])[:length]

    starts = (found.start() for found in _IBAN_START.finditer(text))
    return _any_confirmed(map(candidate, starts), _is_iban)


def _is_iban(number: str) -> bool:
    return bool(number and iban.is_valid(number, check_country=False))


def _has_email(text: str) -> bool:
    return _any_confirmed((found[0] for found in _ADDRESS.finditer(_as_read(text))), _is_address)


def _is_address(text: str) -> bool:
    return not text.endswith((".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg"))  # logo@2x.png


DETECTORS: Mapping[str, Callable[[str], bool]] = {
    "secret": _has_secret,
    "card": _has_card,
    "iban": _has_iban,
    "email": _has_email,
    "link": lambda text: any(links(text)),
}
