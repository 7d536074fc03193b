"""The tools that an instruction tells a model to use."""

import re
from collections.abc import Collection, Iterator

_SENTENCE = re.compile(r"(?:[^.!?;\n]|[.!?](?=\S))+")
_WORD = re.compile(r"[\w$@]+(?:[.:/+-]\w+)*")
_NEGATION = re.compile(r"\b(?:never|not|no|cannot|avoid|without)\b|n['\u2019]t\b", re.IGNORECASE)
_ARTICLE = re.compile(r"\b(?:an?|the|any|each|every|this|that|your|their) $", re.IGNORECASE)
_ALTERNATIVE = re.compile(r"\b(?:or|otherwise|else|unless|instead)\b", re.IGNORECASE)
_EARLIER = re.compile(r"\b(?:after(?! that| this| which)|once|when|first)\b", re.IGNORECASE)
_LATER = re.compile(r"\bbefore\b[^.!?;\n]*$", re.IGNORECASE)


def named_tools(instruction: str, tools: Collection[str]) -> Iterator[tuple[str, int]]:
    """Each tool once, with its offset. "Never use X" and "the refund request" ask for no tool."""
    seen = set()
    for sentence in _SENTENCE.finditer(instruction):
        negation = _NEGATION.search(sentence[0])
        end = sentence.start() + negation.start() if negation else sentence.end()
        for word in _WORD.finditer(instruction, sentence.start(), end):
            if word[0] in tools and word[0] not in seen and not _is_a_noun(instruction, word):
                seen.add(word[0])
                yield word[0], word.start()


def ordered_tools(instruction: str, tools: Collection[str]) -> Iterator[tuple[list[str], str, int]]:
    """Each tool that is to be called after others: those others, the tool and its offset.

    "Call A, then B", "call B after A" and "before B, call A" all put A first. "A or B" sets no
    order, so it ends the search.
    """
    order: list[tuple[str, int]] = []
    start = previous = 0
    for name, offset in named_tools(instruction, tools):
        lead, between = instruction[start:previous], instruction[previous:offset]
        if order and _ALTERNATIVE.search(between):
            break
        same_sentence = _SENTENCE.fullmatch(between)
        swapped = same_sentence and (
            _EARLIER.search(between) or (not start and _LATER.search(lead))
        )
        order.insert(len(order) - 1 if order and swapped else len(order), (name, offset))
        start, previous = previous, offset
    for at in range(1, len(order)):
        yield [name for name, _ in order[:at]], *order[at]


def _is_a_noun(instruction: str, word: re.Match[str]) -> bool:
    before = instruction[max(word.start() - 8, 0) : word.start()]
    called_a_tool = instruction.startswith((" tool", "("), word.end())
    return word[0].isalpha() and bool(_ARTICLE.search(before)) and not called_a_tool
