"""The keyed digests under which a place in a conversation is stored and looked for.

An exact digest stands for a whole history up to some item. An anchor stands for one answer alone,
so it is still found after a client has trimmed or edited what came before.
"""

from collections.abc import Iterator, Sequence

from fuseone.service.conversations.messages import CALL, MESSAGE, REFERENCE, RESULT, TEXT, About
from fuseone.store.keys import Keys

_INPUT = (MESSAGE, RESULT)


def identity(name: str) -> str:
    return name.partition(".")[0]


class Places:
    """Within one principal and agent. Exact digests also keep apart the conversations of different
    people, where a context or subjects say whose they are."""

    def __init__(
        self, keys: Keys, principal: str, agent: str, about: About, names: Sequence[str]
    ) -> None:
        self._keys, self._scope = keys, f"{principal}\0{agent}\0"
        context = about.context.fingerprint.hex() if about.context and about.context.value else ""
        self._about = f"{context}{sorted(about.subjects)}"
        self.names = names
        self.answered = len(names)  # how many items there are up to the last answer's end
        while self.answered and names[self.answered - 1][0] in _INPUT:
            self.answered -= 1

    def exact(self, count: int) -> str:
        history = " ".join(self.names[:count])
        return self._keys.digest("history", f"{self._scope}{self._about}\0{history}")

    def of_name(self, name: str) -> str:
        return self._keys.digest("history item", self._scope + name)

    def anchors(self, start: int, end: int) -> Iterator[tuple[int, str]]:
        """For the items in that range, with their indexes. Text alone says too little, so it goes
        with the input before it."""
        before = ""
        for index in range(max(start - 1, 0), end):
            name = self.names[index]
            if name[0] in _INPUT:
                before = name
            elif name[0] in (CALL, REFERENCE) and index >= start:
                yield index, self.of_name(identity(name))
            elif name[0] == TEXT and index >= start:
                yield index, self.of_name(f"{before} {name}")

    @property
    def last_answer_start(self) -> int:
        start = self.answered
        while start and self.names[start - 1][0] not in _INPUT:
            start -= 1
        return start

    def follows_an_answer(self, count: int) -> bool:
        return any(name[0] not in _INPUT for name in self.names[:count])
