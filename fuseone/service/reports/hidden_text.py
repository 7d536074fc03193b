"""Shows the characters of a stranger's text that a reader of a page would not see."""

import re
import unicodedata

from markupsafe import Markup, escape

_UNUSUAL = re.compile(r"(?!\r\n)[^\t\n -~]")
# Unicode files these under letters, marks and symbols, yet they leave no ink.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U0001d159\U000e0100-\U000e01ef]"
)


def _is_hidden(character: str) -> bool:
    """Whether a reader would miss it, or be misled by it about the order of its neighbours."""
    unseen = not character.isprintable() and character not in "\t\n"
    return unseen or _BLANK.match(character) is not None


def count_hidden(text: str) -> int:
    return sum(map(_is_hidden, _UNUSUAL.findall(text)))


def visible(text: str) -> Markup:
    """Escapes `text`, and writes each hidden character as its code point."""

    def reveal(found: re.Match[str]) -> str:
        character = found[0]
        if not _is_hidden(character):
            return character
        name = unicodedata.name(character, "control character").lower()
        return f'<mark class="unseen" title="{name}">U+{ord(character):04X}</mark>'

    return Markup(_UNUSUAL.sub(reveal, str(escape(text))))
