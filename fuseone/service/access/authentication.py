"""From a bearer token to its caller."""

from hashlib import sha256
from time import monotonic, time

from fuseone.gate.errors import TooManyError, UnauthenticatedError
from fuseone.service.callers import Caller
from fuseone.store.append.ledger import Ledger
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail.seal import from_datetime

_FIND = """
    SELECT principal_id, name, roles, agents, models, tokens.id, rate_per_s, expires_at
    FROM tokens JOIN principals ON principals.id = principal_id
    WHERE hash = %s AND revoked_at IS NULL
"""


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
        who, epoch = self._callers.get(token), self._ledger.installation.seq
        if who is None or who.epoch != epoch:
            who = self._callers[token] = await self._load(hash_token(token), epoch)
        if who.expires_ms and who.expires_ms <= time() * 1000:
            raise refused()
        if who.rate_per_s:
            self._spend_request(who, who.rate_per_s)
        return who

    async def _load(self, hash: bytes, epoch: int) -> Caller:
        rows = await self._ledger.database.fetch(_FIND, [hash])
        if not rows:
            raise refused()
        id, name, roles, agents, models, token, rate, expires = rows[0]
        expires_ms = from_datetime(expires) if expires else None
        scope = (frozenset(roles), frozenset(agents), tuple(models))
        return Caller(id, name, *scope, token, rate, expires_ms, epoch)

    def _spend_request(self, who: Caller, rate: int) -> None:
        now = monotonic()
        left, then = self._buckets.get(who.token, (rate, now))
        left = min(rate, left + (now - then) * rate)
        if left < 1:
            raise TooManyError("rate_limited", f"This token may send {rate} requests a second.")
        self._buckets[who.token] = (left - 1, now)


async def confirm(work: UnitOfWork, who: Caller) -> None:
    """The work will commit under its own epoch, so the token must be good in that one."""
    if who.token and who.epoch != work.installation.seq:
        query = "SELECT 1 FROM tokens WHERE id = %s AND revoked_at IS NULL"
        if not await work.fetch(query, [who.token]):
            raise refused()
