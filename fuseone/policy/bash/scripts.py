"""The scripts of sed, awk and jq that only turn input into output.

Each of these languages can also open files, run commands or read the environment.
"""

import re
from collections.abc import Callable

MAX_SCRIPT_LENGTH = 4096


def _sed_pattern(delimiter: str) -> str:
    # Versions of sed disagree on a delimiter within brackets, so none may stand there.
    bracket = rf"\[\^?+\]?+(?>\[:[a-z]++:\]|[^\]\[\n{delimiter}])*+\]"
    return rf"(?>\\[^\n]|{bracket}|[^\\\[\n{delimiter}])*+"


_ADDRESS = rf"(?:[0-9]++(?>~[0-9]++)?+|\$|/{_sed_pattern('/')}/I?+)"
_SUBSTITUTIONS = "|".join(
    rf"s[{sign}]{_sed_pattern(sign)}[{sign}](?>\\[^\n]|[^\\\n{sign}])*+[{sign}][gpiI0-9]*+"
    for sign in "/|#,@:!"
)
_SED_COMMAND = re.compile(
    rf"[\s;]*+(?>{_ADDRESS}(?>, *+(?:{_ADDRESS}|\+[0-9]++))?+)?+ *+!?+ *+"
    rf"(?:\{{|(?:[pPdDnNqQgGhHxl=}}]|{_SUBSTITUTIONS}) *+(?=[;\n}}]|\Z))[\s;]*+"
)

_AWK_REACHES_OUT = re.compile(r"system|getline|ENVIRON|ARG[VC]|SYMTAB|extension|@|\\\n")
_AWK_REDIRECTS = re.compile(r">(?!=)|(?<!\|)\|(?!\|)")
_JQ_REACHES_OUT = re.compile(r"(?<![.\w])(?:env|ENV|import|include|modulemeta)\b|[.0-9]\.env\b")


def _is_plain_sed(script: str) -> bool:
    position = 0
    while command := _SED_COMMAND.match(script, position):
        position = command.end()
    return position == len(script) > 0


def _is_plain_awk(script: str) -> bool:
    """Before the first `print`, a `>` can only compare and a `|` can only be in a pattern."""
    printing = script.partition("print")[2]
    return not (_AWK_REACHES_OUT.search(script) or _AWK_REDIRECTS.search(printing))


def _is_plain_jq(script: str) -> bool:
    return not _JQ_REACHES_OUT.search(script)


LANGUAGES: dict[str, Callable[[str], bool]] = {
    "sed": _is_plain_sed,
    "awk": _is_plain_awk,
    "jq": _is_plain_jq,
}


def is_plain(language: str, script: str) -> bool:
    return len(script) <= MAX_SCRIPT_LENGTH and LANGUAGES[language](script)
