"""The options with which Claude Code starts the hook."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


MAX_TIMEOUT_S = 600
SCOPES = ("tool", "call")


class Options:
    """The class holds the defaults."""

    NAMES = ("agent", "run", "context", "scope", "timeout", "url", "trial", "no_usage")

    agent = ""
    run: str | None = None
    context: str | None = None  # as JSON
    scope = "tool"
    timeout: float = 10
    url: str | None = None
    trial = False
    no_usage = False

    def __init__(self, given: dict[str, Any]) -> None:
        vars(self).update({name: given[name] for name in self.NAMES if name in given})

    def whose(self, run: str) -> list[str]:
        """What a session's notes about its run hold good for."""
        return [self.agent, run, self.context] if self.context else [self.agent, run]

    def as_words(self) -> list[str]:
        words = []
        for name in self.NAMES:
            if (value := getattr(self, name)) != getattr(Options, name):
                words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
        return words


def seconds(text: str) -> float:
    if not (text.replace(".", "", 1).isdecimal() and 0 < float(text) <= MAX_TIMEOUT_S):
        raise ValueError(text)
    return float(text)


def from_words(words: Sequence[str]) -> Options | None:
    """The reverse of `as_words`. None for any other spelling."""
    given: dict[str, Any] = {}
    rest = iter(words)
    for word in rest:
        if word in ("--trial", "--no-usage"):
            given[word[2:].replace("-", "_")] = True
        elif word in ("--agent", "--run", "--context", "--scope", "--timeout", "--url"):
            given[word[2:]] = next(rest, "-")
        else:
            return None
    if any(str(value).startswith("-") for value in given.values()):
        return None
    try:
        options = Options(given | {"timeout": seconds(given.get("timeout", "10"))})
    except ValueError:
        return None
    return options if options.agent and options.scope in SCOPES else None
