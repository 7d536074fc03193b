"""The tools that an agent in monitor mode has offered its model, to draft a pack from."""

import json
from functools import partial
from typing import Any

from fuseone.service.callers import Caller
from fuseone.service.core import Service, visible_run
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.contents import read_content
from fuseone.store.queries.conversations import tool_offers
from fuseone.trail.kinds import ContentOpened

MAX_OFFERS = 200
_REASON = "Drafting a pack from the tools that the agent offered."


async def offered_tools(service: Service, who: Caller, agent: str) -> list[dict[str, Any]]:
    """Each tool's latest definition. They are content, so every opening is sealed."""
    who.require("auditor")
    tools: dict[str, dict[str, Any]] = {}
    for run, step in reversed(await tool_offers(service.reports, who, agent, MAX_OFFERS)):
        offered = await service.ledger.change(run, who.id, partial(_open, who, run, step))
        for tool in offered if isinstance(offered, list) else ():
            if isinstance(tool, dict) and isinstance(tool.get("name"), str):
                tools[tool["name"]] = tool
    return list(tools.values())


async def _open(who: Caller, id: str, step: int, work: UnitOfWork) -> object:
    run, ref = await visible_run(work, who, id), f"{id}.{step}.tools"
    if (text := await read_content(work, ref)) is None:
        return None
    run.seal(ContentOpened(ref, run.keep_text("reason", _REASON)))
    return json.loads(text)
