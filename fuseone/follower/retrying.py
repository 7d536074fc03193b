"""A follower waits out an outage for as long as it lasts, and stops at a refusal."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import httpx

T = TypeVar("T")

FIRST_PAUSE_S = 0.1
LONGEST_PAUSE_S = 10
LONGEST_RETRY_AFTER_S = 300


class FollowerError(Exception):
    """It takes a person to mend. The saved place is kept, so nothing is lost meanwhile."""


class OutageError(FollowerError):
    def __init__(self, message: str, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


def answer_of(peer: str, send: Callable[[], httpx.Response]) -> httpx.Response:
    try:
        return send()
    except httpx.RequestError as error:
        raise OutageError(f"{peer} gave no answer: {error or type(error).__name__}") from None


def raise_if_outage(peer: str, response: httpx.Response) -> None:
    status = response.status_code
    if status in (408, 429) or status >= 500:
        after = response.headers.get("retry-after", "")
        after_s = min(float(after), LONGEST_RETRY_AFTER_S) if after.isdecimal() else 0
        raise OutageError(f"{peer} answered HTTP {status}", after_s)


@dataclass(frozen=True)
class Retrying:
    warn: Callable[[str], None]
    enabled: bool = True

    def until_answered(self, attempt: Callable[[], T]) -> T:
        pause_s = FIRST_PAUSE_S
        while True:
            try:
                return attempt()
            except OutageError as outage:
                if not self.enabled:
                    raise
                self.warn(f"{outage}. Trying again.")
                time.sleep(max(pause_s, outage.retry_after_s))
                pause_s = min(pause_s * 2, LONGEST_PAUSE_S)
