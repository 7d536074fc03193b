"""The Gate's answer about one call or turn."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

Verdict = Literal["allow", "ask", "block", "skip", "park"]


class Decision(NamedTuple):
    id: str
    verdict: Verdict
    rule: str
    code: str
    step: int
    because: tuple[int, ...]
    reason: str
    approval: str | None
    ceiling: Mapping[str, Any] | None
    answered: bool  # the service ran the tool itself
    hold: str | None
    deadline_s: int | None
    max_output_tokens: int | None
    raw: Mapping[str, Any]

    @property
    def releases(self) -> bool:
        """Whether the caller may now run what it asked about."""
        return self.verdict == "allow" and not self.answered

    @property
    def tell(self) -> str | None:
        """What a person wrote for the model, with which `reason` also ends."""
        words = self.raw.get("tell")
        return words if isinstance(words, str) else None

    @property
    def has_result(self) -> bool:
        return "result" in self.raw

    @property
    def result(self) -> Any:
        return self.raw.get("result")
