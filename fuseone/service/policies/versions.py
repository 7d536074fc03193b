"""Policy versions: when each went live, how two differ, and how often each rule answered."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from difflib import unified_diff
from itertools import islice

from msgspec import Struct

from fuseone.gate.errors import NotFoundError
from fuseone.policy.model import Policy
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.process.subprocesses import EDITING
from fuseone.service.reports.audit_events import AuditEvents, read_acts
from fuseone.service.visibility import visible_policy
from fuseone.store.queries.costs import rule_firings
from fuseone.store.queries.sql import get
from fuseone.store.tables import PolicyRow
from fuseone.trail.acts import PolicyLoaded

_is_digest = re.compile(r"[0-9a-f]{64}").fullmatch


class Difference(Struct):
    file: str
    lines: list[str]  # a unified diff, without its two lines of heading


def _no_such_version() -> NotFoundError:
    return NotFoundError("policy_not_found", "No policy version is stored under that digest.")


async def list_versions(service: Service, who: Caller, before: str) -> AuditEvents:
    who.require_everywhere("author", "auditor")
    return await read_acts(service, PolicyLoaded.kind, before)


async def get_version(service: Service, who: Caller, digest: str) -> Policy:
    """Open to every role, as decisions link here. A token for some agents sees only their part."""
    try:
        policy = await service.ledger.policies.get(digest if _is_digest(digest) else "unknown")
    except KeyError:
        raise _no_such_version() from None
    return visible_policy(who, policy)


async def count_firings(service: Service, who: Caller, days: int) -> dict[str, dict[str, int]]:
    """By a rule's name, whatever its version; then by verdict, or by `would_` and the verdict."""
    firings: dict[str, dict[str, int]] = {}
    after = datetime.now(UTC).date() - timedelta(days=days)
    for rule, measure, count in await rule_firings(service.reports, who, after):
        firings.setdefault(rule, {})[measure] = count
    return firings


async def compare_versions(service: Service, who: Caller, old: str, new: str) -> list[Difference]:
    who.require_everywhere("author", "auditor")
    before, after = [
        await get(service.reports, PolicyRow, each) if _is_digest(each) else None
        for each in (old, new)
    ]
    if not (before and after):
        raise _no_such_version()
    return await EDITING.call(differences, before.sources, after.sources)


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[Difference]:
    return [
        Difference(name, _lines(old.get(name), new.get(name)))
        for name in sorted({*old, *new})
        if old.get(name) != new.get(name)
    ]


def _lines(old: str | None, new: str | None) -> list[str]:
    before, after = (text.removesuffix("\n").split("\n") if text else [] for text in (old, new))
    return list(islice(unified_diff(before, after, lineterm=""), 2, None))
