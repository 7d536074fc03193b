"""The tools and models that an agent in monitor mode was seen with, to draft a pack from."""

import json
from datetime import date
from functools import partial
from typing import Any, NamedTuple

from fuseone.service.callers import Caller
from fuseone.service.core import Service, visible_run
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.contents import read_content
from fuseone.store.queries.conversations import tool_offers
from fuseone.store.queries.costs import daily_sums
from fuseone.trail.kinds import ContentOpened

MAX_OFFERS = 200
_REASON = "Drafting a pack from the tools that the agent offered."


class Watched(NamedTuple):
    tools: list[dict[str, Any]]  # the latest definition of each
    models: list[str]  # as `provider/model`


async def watched(service: Service, who: Caller, agent: str) -> Watched:
    """Definitions are content, so every opening is sealed."""
    who.require("auditor")
    tools: dict[str, dict[str, Any]] = {}
    for run, step in reversed(await tool_offers(service.reports, who, agent, MAX_OFFERS)):
        offered = await service.ledger.change(run, who.id, partial(_open, who, run, step))
        for tool in offered if isinstance(offered, list) else ():
            if isinstance(tool, dict) and isinstance(tool.get("name"), str):
                tools[tool["name"]] = tool
    sums = await daily_sums(service.reports, who, agent, date.min, date.max)
    return Watched(list(tools.values()), sorted({row.name for row in sums if row.kind == "model"}))


async def _open(who: Caller, id: str, step: int, work: UnitOfWork) -> object:
    run, ref = await visible_run(work, who, id), f"{id}.{step}.tools"
    if (text := await read_content(work, ref)) is None:
        return None
    run.seal(ContentOpened(ref, run.keep_text("reason", _REASON)))
    return json.loads(text)
