"""What evaluating an expression may cost, from its text and the size of what it is given.

CEL counts a loop's iterations, but not what each does. So an upper estimate comes first, which
moves a heavy evaluation off the event loop and refuses an absurd one. Both depend on sizes alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from fuseone.policy.building import CHUNK_ITEMS
from fuseone.policy.expressions import LOOPS, Token, method_calls
from fuseone.policy.projection import MAX_ITERATIONS, flattened

MAX_COST_US = 20_000_000

_FIELDS = 16  # an object with no more keys is a record, and is seldom looped over

_SEARCHES = ("contains", "indexOf", "lastIndexOf", "split")
_GROWING = ("replace", "join")

# In microseconds, for the slowest input of each kind.
_VALUE, _CHARACTER, _WORD = 0.05, 0.01, 0.15
_PATTERN, _MATCHED_CHARACTER, _MATCHED_BY_ANY_PATTERN = 150, 0.2, 40
_PAIR_OF_CHARACTERS = 0.00002
_KEPT_CHARACTER = 0.3  # in the result of a `map`, for the memory that it takes


@dataclass(slots=True)
class Extent:
    """How much data there is."""

    values: int = 0
    characters: int = 0
    longest_list: int = 0
    longest_texts: tuple[int, int] = (0, 0)

    def add(self, data: Any) -> "Extent":
        found = flattened(data)
        texts = [len(item) for item in found if type(item) is str]
        lists = [len(item) for item in found if type(item) is list]
        lists += [len(item) - _FIELDS for item in found if type(item) is dict]
        self.values += len(found)
        self.characters += sum(texts)
        self.longest_list = max([self.longest_list, *lists])
        second, first = sorted([*texts, *self.longest_texts])[-2:]
        self.longest_texts = first, second
        return self

    @property
    def one_pass_us(self) -> float:
        return self.values * _VALUE + self.characters * _CHARACTER


class _Loop(NamedTuple):
    name: Token
    end: int  # the offset of its `)`

    def holds(self, offset: int) -> bool:
        return self.name.offset < offset < self.end


def _naming(words: list[Token]) -> Iterator[Token]:
    """`[x].exists(name, …)` only gives x a name. Of each such call, the word after the dot."""
    texts, opened = ["", *(word.text for word in words), "", ""], []
    for at, text in enumerate(texts):
        if text in ("(", "[", "{"):
            before = texts[at - 1]
            indexes = before in (")", "]", "}") or (before.isidentifier() and before != "in")
            opened.append(text == "[" and not indexes)
        elif text == ",":
            opened[-1] = False
        elif text in (")", "]", "}") and opened.pop() and texts[at + 1] == ".":
            yield words[at + 1]


class Costs:
    """Those of one expression."""

    def __init__(self, words: list[Token]) -> None:
        calls = list(method_calls(words))
        loops = [_Loop(name, end.offset) for name, _, end in calls if name.text in LOOPS]
        naming = set(_naming(words))
        self._loops = [loop for loop in loops if loop.name not in naming]
        self._has_names = len(self._loops) < len(loops)
        self._depth = max((1 + self.depth_at(each.name.offset) for each in self._loops), default=0)
        names = {name.text for name, _, _ in calls}
        with_variable = {
            name.text
            for name, first, _ in calls
            if len(first) != 1 or first[0].text[-1] not in "'\""
        }
        self._bodies_us = [0.0] * self._depth  # of one iteration at each depth
        for word in words if self._loops else ():
            if depth := self.depth_at(word.offset):
                self._bodies_us[depth - 1] += _PATTERN if word.text == "matches" else _WORD
        self._splits, self._maps = "split" in names, "map" in names
        self._builds_lists = self._maps or "filter" in names
        self._searches = not with_variable.isdisjoint(_SEARCHES)
        self._matching_us = _MATCHED_CHARACTER * ("matches" in names)
        if "matches" in with_variable:
            self._matching_us = _MATCHED_BY_ANY_PATTERN
        self.grows = not names.isdisjoint(_GROWING)
        self.is_linear = not (loops or self._searches or self._matching_us or self.grows)

    def depth_at(self, offset: int) -> int:
        """Within how many loops a place in the text lies."""
        return sum(loop.holds(offset) for loop in self._loops)

    def _longest(self, given: Extent) -> int:
        pieces = given.longest_texts[0] if self._splits else 0
        return max(given.longest_list, pieces, 2)

    def likely_us(self, given: Extent, repeated: Extent) -> float:
        """`repeated` is the part of what is given that the bodies of loops name."""
        longest = self._longest(given)
        times = [min(longest**depth, MAX_ITERATIONS) for depth in range(self._depth + 1)]
        cost_us = sum(each_us * n for each_us, n in zip(self._bodies_us, times[1:], strict=True))
        repeated = given if self._has_names else repeated
        # An inner loop may go over an outer one's item again and again.
        for data, passes in (repeated, times[-1]), (given, times[max(self._depth - 1, 0)]):
            searching_us = self._searches * given.longest_texts[0] * _PAIR_OF_CHARACTERS
            each_us = data.one_pass_us + data.characters * (self._matching_us + searching_us)
            cost_us += passes * each_us
        copied = self._builds_lists * times[-1] * min(longest, MAX_ITERATIONS) / 2  # see `bounded`
        return cost_us + copied * _VALUE

    def is_absurd(self, given: Extent, repeated: Extent) -> bool:
        """This decides a verdict, so it counts only what is plainly multiplied."""
        iterations = min(given.longest_list, MAX_ITERATIONS)
        kept_us = self._maps * repeated.characters * _KEPT_CHARACTER
        looping_us = iterations * (repeated.one_pass_us + kept_us)
        first, second = given.longest_texts
        return looping_us + self._searches * first * second * _PAIR_OF_CHARACTERS > MAX_COST_US

    def needs_chunks(self, given: Extent) -> bool:
        return self._builds_lists and self._longest(given) > CHUNK_ITEMS

    def bounded(self, words: list[Token], in_chunks: bool) -> Iterator[str]:
        """The expression with `replace` and `join` as functions of ours, which measure first.

        CEL's `map` and `filter` copy their result for each item, and keep every copy. In chunks,
        `list.map(…)` is `list.__chunks().map(__chunk, __chunk.map(…)).__flatten()`.
        """
        calls = list(method_calls(words))
        renamed = {name for name, _, _ in calls if name.text in _GROWING}
        ends = {
            name: end
            for name, _, end in calls
            if in_chunks and name.text in ("map", "filter") and not self.depth_at(name.offset)
        }
        closing = set(ends.values())
        for word in words:
            if word in ends:
                yield "__chunks().map(__chunk, __chunk."
            yield f"__{word.text}" if word in renamed else word.text
            if word in closing:
                yield ").__flatten()"
