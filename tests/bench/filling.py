"""Loads valid history quickly: the real commands and the real commit, with no HTTP between."""

import asyncio
import random
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fuseone.gate import requests
from fuseone.gate.commands import asking, ending, reporting, starting
from fuseone.service.callers import OPERATOR
from fuseone.service.core import world_of
from fuseone.service.jobs.daily_sums import merge_tallies
from fuseone.service.policies.publishing import publish_folder
from fuseone.store.private_postgres import private_postgres
from fuseone.store.schema import migrate
from fuseone.trail.values import Json
from tests.support.servers import TEST_PACK, Installation

ROOMY = {"cost": 10**6, "tokens": 10**11, "turns": 10**9, "calls": 10**9, "steps": 10**9}
DAYS = 30
_USAGE = Json.of({"input_tokens": 900, "cache_read_tokens": 4000, "output_tokens": 120})


@contextmanager
def bench_installation(pack=TEST_PACK):
    """An installation on a private Postgres of its own, with the settings that users get."""
    with TemporaryDirectory() as folder, private_postgres(Path(folder, "data")) as url:
        migrate(url)
        installation = Installation(Path(folder), url, pack)
        try:
            yield installation
        finally:
            installation.close()


def fill(installation, runs, steps_per_run, prefix="run", finish=True):
    """Makes runs `PREFIX-0` and so on of the test pack's agent, spread over the last 30 days.

    One in fifty is left tainted and waiting for a person. Returns their ids.
    """
    ids = [f"{prefix}-{number}" for number in range(runs)]
    first_ms = int(time.time() * 1000) - (DAYS - 1) * 86_400_000

    async def load(service):
        await publish_folder(service)
        numbers = iter(range(runs))

        async def lane():
            for number in numbers:
                at_ms = first_ms + number * (DAYS - 2) * 86_400_000 // runs
                history = _history(ids[number], number, steps_per_run, at_ms, finish)
                await service.ledger.change(ids[number], OPERATOR.id, history)

        await asyncio.gather(*(lane() for _ in range(32)))
        while await service.database.fetch("SELECT 1 FROM untallied LIMIT 1"):
            await merge_tallies(service)

    installation.operate(load)
    return ids


def _history(id, number, steps, at_ms, finish):
    async def operation(work):
        chance = random.Random(number)
        work.now_ms = at_ms
        run = work.create(id)
        world = await world_of(work, OPERATOR, run)
        ceilings = requests.NewCeilings(**ROOMY | {"cost": requests.Money(10**12)})
        question = Json.of(f"Where is order {number}?")
        starting.start(
            run, requests.StartRun(agent="support", input=question, ceilings=ceilings), world
        )
        while run.state.seq + 4 <= steps:
            run.now_ms += chance.randrange(2000)
            if run.state.turns <= run.state.calls:
                _turn(run, world)
            else:
                _call(run, world, chance.choice(["lookup_order", "lookup_order", "send_email"]))
        if finish and number % 50 == 49:
            _call(run, world, "fetch_page")
            _call(run, world, "send_email")
        elif finish:
            ending.finish(run, Json.of("It ships today."), world)

    return operation


def _turn(run, world):
    ask = requests.AskTurn(provider="anthropic", model="claude-sonnet-4-5")
    result = requests.TurnResult(action="call", usage=_USAGE)
    reporting.report_turn(run, asking.ask_turn(run, ask, world).decided.id, result, world)


def _call(run, world, tool):
    ask = requests.AskCall(tool=tool, arguments=Json.of({"order": run.state.seq}))
    decided = asking.ask_call(run, ask, world).decided
    if decided.verdict == "allow":
        result = requests.CallResult(result=Json.of({"status": "shipped", "n": run.state.seq}))
        reporting.report_call(run, decided.id, result, world)
