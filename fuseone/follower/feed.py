"""The service as a follower reads it."""

from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import httpx
import msgspec
from msgspec import Raw, Struct

from fuseone.follower.retrying import FollowerError, Retrying, answer_of, raise_if_outage

T = TypeVar("T")

PAGE_STEPS = 10_000
WAIT_S = 20  # under the idle limits of common load balancers

_PEER = "The service"


class Page(Struct):
    steps: list[Raw]
    next: str
    more: bool


class Step(Struct, gc=False):
    """Its `data` is left undecoded, since a later release may add kinds and fields."""

    run: str
    seq: int
    kind: str
    at: str
    seal: str
    data: Raw


class _RunPage(Struct):
    steps: list[Step]


class _Problem(Struct):
    code: str = ""
    detail: str = ""
    next: str = ""


@dataclass(frozen=True)
class Feed:
    http: httpx.Client
    retrying: Retrying
    accept_restore: bool = False

    def pages(self, after: str, *, follow: bool) -> Iterator[Page]:
        """Each is asked for only once the one before has been dealt with."""
        while True:
            query = {"after": after, "limit": PAGE_STEPS, "wait": WAIT_S if follow else 0}
            response = self._get("/v1/feed", query, expected=[409])
            if response.status_code == 409:
                after = self._after_restore(_problem(response))
                continue
            page = _decode(response, Page)
            yield page
            if not (follow or page.more):
                return
            after = page.next

    def history(self, run: str, last: int) -> Iterator[Step]:
        """A run's steps up to `last`, or fewer where the run is not ours to see or is damaged."""
        for after in range(0, last, 1000):
            query = {"after": after, "limit": min(1000, last - after)}
            response = self._get(f"/v1/runs/{run}/steps", query, expected=[404, 500])
            if response.is_error:
                return
            yield from _decode(response, _RunPage).steps

    def _after_restore(self, problem: _Problem) -> str:
        if problem.code != "database_restored":
            raise FollowerError(f"{problem.detail} To start over, delete the cursor's file.")
        if not self.accept_restore:
            raise FollowerError(
                f"{problem.detail} Run again with --accept-restore to go on from where the "
                "backup ends. Runs that were open may then use the lost steps' numbers again."
            )
        self.retrying.warn(f"{problem.detail} Going on from where the backup ends.")
        return problem.next

    def _get(
        self, path: str, query: Mapping[str, object], expected: Container[int]
    ) -> httpx.Response:
        params = {name: str(value) for name, value in query.items()}

        def attempt() -> httpx.Response:
            response = answer_of(_PEER, lambda: self.http.get(path, params=params))
            if response.status_code == 200 or response.status_code in expected:
                return response
            raise_if_outage(_PEER, response)
            detail = _problem(response).detail
            raise FollowerError(f"{_PEER} answered HTTP {response.status_code}. {detail}".strip())

        return self.retrying.until_answered(attempt)


def _problem(response: httpx.Response) -> _Problem:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(response.content, type=_Problem)
    return _Problem()


def _decode(response: httpx.Response, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(response.content, type=shape)
    except msgspec.DecodeError as error:
        raise FollowerError(
            f"The answer is not FuseOne's, so check FUSEONE_URL: {error}."
        ) from None
