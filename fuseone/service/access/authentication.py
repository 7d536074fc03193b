"""From a bearer token to its caller."""

from hashlib import sha256
from time import monotonic, time

from fuseone.gate.errors import TooManyError, UnauthenticatedError
from fuseone.service.callers import Caller
from fuseone.store.append.ledger import Ledger
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.queries.access import is_unrevoked, tokens
from fuseone.trail.seal import from_datetime


def hash_token(token: bytes) -> bytes:
    return sha256(token).digest()


def refused() -> UnauthenticatedError:
    return UnauthenticatedError(
        "unauthenticated",
        "Send a token that is neither revoked nor expired as `Authorization: Bearer`.",
    )


class Authenticator:
    """Tokens are cached for one epoch: a revocation moves it, and each commit checks it."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._callers: dict[bytes, Caller] = {}
        self._buckets: dict[str | None, tuple[float, float]] = {}  # token -> requests left, when

    async def authenticate(self, token: bytes) -> Caller:
        who, epoch = self._callers.get(token), self._ledger.epoch
        if who is None or who.epoch != epoch:
            who = self._callers[token] = await self._load(hash_token(token), epoch)
        if who.expires_ms and who.expires_ms <= time() * 1000:
            raise refused()
        if who.rate_per_s:
            self._spend_request(who, who.rate_per_s)
        return who

    async def _load(self, hash: bytes, epoch: int) -> Caller:
        for token, name in await tokens(self._ledger.database, hash):
            if not token.revoked_at:
                expires_ms = from_datetime(token.expires_at) if token.expires_at else None
                scope = (frozenset(token.roles), frozenset(token.agents), tuple(token.models))
                limits = (token.rate_per_s, expires_ms, epoch)
                return Caller(
                    token.principal_id,
                    name,
                    *scope,
                    token.id,
                    *limits,
                    groups=frozenset(token.groups),
                    own_runs=token.own_runs,
                )
        raise refused()

    def _spend_request(self, who: Caller, rate: int) -> None:
        now = monotonic()
        left, then = self._buckets.get(who.token, (rate, now))
        left = min(rate, left + (now - then) * rate)
        if left < 1:
            raise TooManyError("rate_limited", f"This token may send {rate} requests a second.")
        self._buckets[who.token] = (left - 1, now)


async def confirm(work: UnitOfWork, who: Caller) -> None:
    """The work will commit under its own epoch, so the token must be good in that one."""
    if who.token and who.epoch != work.epoch and not await is_unrevoked(work, who.token):
        raise refused()
