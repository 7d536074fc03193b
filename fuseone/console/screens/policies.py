"""The policy in force, the questions that it asks, its earlier versions, and their differences."""

from collections.abc import Mapping
from io import BytesIO
from time import time
from typing import Any
from zipfile import ZipFile

from litestar import Response

from fuseone.api.responses import download
from fuseone.console.handlers import screen
from fuseone.console.periods import PERIODS, days_of
from fuseone.console.visit import Visit
from fuseone.gate.checks.registry import PURPOSES
from fuseone.policy.model import Policy
from fuseone.service.policies import versions
from fuseone.service.policies.questions import rank_questions
from fuseone.service.process.subprocesses import SCANNING
from fuseone.service.visibility import visible_policy_error


@screen("/policies")
async def in_force(visit: Visit) -> Response[str]:
    visit.who.require_everywhere("author", "auditor")
    return await _page(visit, visit.service.ledger.latest, with_source=False)


@screen("/policies/versions")
async def history(visit: Visit) -> Response[str]:
    listed = await versions.list_versions(visit.service, visit.who, visit.query("before"))
    latest = visit.service.ledger.latest.digest
    return visit.page(
        "policies/versions.html", listed=listed, latest=latest, newest=not visit.query("before")
    )


@screen("/policies/questions")
async def questions(visit: Visit) -> Response[str]:
    days = days_of(visit.query("days"), default=7)
    since_ms = int(time() - days * 86_400) * 1000
    ranking = await SCANNING.operate(visit.service, rank_questions, visit.who, since_ms)
    return visit.page("policies/questions.html", ranking=ranking, days=days, periods=PERIODS)


@screen("/policies/changes")
async def changes(visit: Visit) -> Response[str]:
    latest = visit.service.ledger.latest.digest
    old, new = visit.query("from") or latest, visit.query("to") or latest
    found = await versions.compare_versions(visit.service, visit.who, old, new)
    return visit.page("policies/changes.html", old=old, new=new, differences=found)


@screen("/policies/{digest:str}")
async def version(visit: Visit, digest: str) -> Response[str]:
    policy = await versions.get_version(visit.service, visit.who, digest)
    return await _page(visit, policy, with_source=True)


@screen("/policies/{digest:str}/download")
async def version_files(visit: Visit, digest: str) -> Response[Any]:
    visit.who.require_everywhere("author", "auditor")
    policy = await versions.get_version(visit.service, visit.who, digest)
    return download_pack(policy.sources, f"policies-{digest[:12]}.zip")


def download_pack(texts: Mapping[str, str], filename: str) -> Response[Any]:
    with ZipFile(archive := BytesIO(), "w") as zip:
        for name, text in texts.items():
            zip.writestr(name, text)
    return download(archive.getvalue(), filename, "application/zip")


async def _page(visit: Visit, policy: Policy, *, with_source: bool) -> Response[str]:
    service, days = visit.service, days_of(visit.query("days"), default=30)
    return visit.page(
        "policies/version.html",
        policy=policy,
        with_source=with_source,
        latest=service.ledger.latest.digest,
        currency=service.ledger.installation.currency,
        policy_error=visible_policy_error(visit.who, service.policy_error),
        firings=await versions.count_firings(service, visit.who, days),
        checks=PURPOSES,
        proposal=service.ledger.installation.proposal,
        days=days,
        periods=PERIODS,
    )


HANDLERS = [version_files, in_force, questions, history, changes, version]
