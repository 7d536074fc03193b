"""Check 12 for the tables that mirror the installation's chain."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from fuseone.store.audit.refold import micros
from fuseone.store.database import Connection, fetch
from fuseone.trail import acts
from fuseone.trail.seal import Step, from_time
from fuseone.verifier.report import Check, Fault

# Each row's first column is its id. Its last is what a later step closes it with.
_TABLES = {
    "tokens": "SELECT id, principal_id, roles, agents, models, groups, own_runs, rate_per_s,"
    f" {micros('created_at')}, {micros('expires_at')}, {micros('revoked_at')} FROM tokens",
    "sessions": "SELECT id, principal_id, method, roles, groups, token_id,"
    f" {micros('started_at')}, {micros('expires_at')}, NULL FROM sessions",
    "legal_holds": "SELECT id, run_id, subject, released FROM legal_holds",
    "erasures": "SELECT id, completed FROM erasures",
}
_ERASED = object()  # stands for a column whose source is no longer there to compare with


class Installation:
    def __init__(self, subject_digest: Callable[[str], str]) -> None:
        self.seq = 0
        self._subject_digest = subject_digest
        self._rows: dict[str, dict[Any, tuple[int, list[Any]]]] = {name: {} for name in _TABLES}

    def apply(self, step: Step) -> None:
        self.seq, at = step.seq, step.at_ms * 1000
        match step.data:
            case acts.TokenCreated() as made:
                scope = (
                    *map(list, (made.roles, made.agents, made.models, made.groups)),
                    made.own_runs,
                    made.rate_per_s,
                )
                self._open("tokens", made.token, made.principal, *scope, at, _micros(made.expires))
            case acts.TokenRevoked(token=token):
                self._close("tokens", token, at)
            case acts.SessionStarted() as begun:
                terms = begun.method, list(begun.roles), list(begun.groups), begun.token
                self._open(
                    "sessions", begun.session, step.actor, *terms, at, _micros(begun.expires)
                )
            case acts.SessionEnded(session=session):
                del self._rows["sessions"][session]
            case acts.LegalHoldPlaced(run=run, subject=subject):
                self._open("legal_holds", step.seq, run, _ERASED if subject else None)
            case acts.LegalHoldReleased(hold=hold):
                self._close("legal_holds", hold, step.seq)
            case acts.ErasureOrdered():
                self._open("erasures", step.seq)
            case acts.ErasureCompleted(erasure=erasure):
                self._close("erasures", erasure, step.seq)

    def read(self, ref: str, text: bytes) -> None:
        """Takes an item of the step that was last applied."""
        if ref.endswith(".subject") and (hold := self._rows["legal_holds"].get(self.seq)):
            hold[1][1] = self._subject_digest(json.loads(text)["subject"])

    def _open(self, table: str, id: object, *columns: object) -> None:
        self._rows[table][id] = self.seq, [*columns, None]

    def _close(self, table: str, id: object, value: int) -> None:
        self._rows[table][id][1][-1] = value

    async def differences(self, trail: Connection) -> list[Fault]:
        faults = []
        for table, query in _TABLES.items():
            stored = {id: columns for id, *columns in await fetch(trail, query)}
            if seq := next(self._differing(table, stored), None):
                problem = f"`{table}` disagrees with the steps"
                faults.append(Fault(Check.COPIES, problem, acts.INSTALLATION, seq))
        return faults

    def _differing(self, table: str, stored: dict[Any, list[Any]]) -> Iterator[int]:
        for id, (seq, expected) in self._rows[table].items():
            if id not in stored:
                if table != "sessions":  # those that have expired are swept away
                    yield seq
            elif any(
                right not in (_ERASED, found)
                for right, found in zip(expected, stored.pop(id), strict=True)
            ):
                yield seq
        if stored:
            yield self.seq


def _micros(time: str | None) -> int | None:
    return from_time(time) * 1000 if time else None
