"""What one run, or one act on the installation, may cost the others."""

import asyncio

import psycopg
import pytest

from fuseone.gate.errors import UnauthenticatedError, UnavailableError
from fuseone.gate.requests import AskCall, StartRun
from fuseone.service.access import tokens
from fuseone.service.callers import OPERATOR
from fuseone.service.conversations.messages import ItemContent, NextTurn
from fuseone.service.conversations.turns import next_turn
from fuseone.service.policies.publishing import publish_folder
from fuseone.service.runs import halts
from fuseone.service.runs.calls import ask
from fuseone.service.runs.lifecycle import start_run
from fuseone.store import policies
from fuseone.store.append import ledger
from fuseone.trail.values import Json

PACK = """
tools:
  send: {effect: write, cost: 0.01}
  counted: {effect: write}
agents:
  plain: {tools: [send, counted], unattended: write}
  funded: {tools: [send], unattended: write, budgets: {day: 100}}
  idle: {tools: [send]}
limits:
  each-address: {tools: [counted], per: args.to, max: 1000, window: 1d}
"""


@pytest.fixture
def installation(install, tmp_path):
    (tmp_path / "pack").mkdir()
    (tmp_path / "pack/pack.yaml").write_text(PACK)
    return install(tmp_path / "pack")


async def begin(service, *ids, agent="plain"):
    await publish_folder(service)
    for id in ids:
        await start_run(service, OPERATOR, StartRun(agent=agent, id=id))


async def write(service, run, number, tool="send", who=OPERATOR):
    request = AskCall(tool=tool, arguments=Json.of({"to": run, "number": number}))
    return (await ask(service, who, run, request)).verdict


@pytest.mark.parametrize(
    ("agent", "tool", "lock"),
    [
        ("plain", "send", "SELECT FROM runs WHERE id LIKE 'held%' FOR UPDATE"),
        ("plain", "counted", "UPDATE runs SET tags = tags WHERE id LIKE 'held%'"),
        ("plain", "counted", "SELECT FROM limit_counters FOR UPDATE"),
        ("funded", "send", "SELECT FROM budgets FOR UPDATE"),
    ],
)
def test_a_locked_row_holds_up_only_the_runs_that_need_it(installation, agent, tool, lock):
    held = [f"held{number}" for number in range(9)]  # more than the pool has connections

    async def story(service):
        await begin(service, *held, agent=agent)
        await begin(service, "free")
        await asyncio.gather(*(write(service, run, 0, tool) for run in held))
        with psycopg.connect(installation.url) as other:
            other.execute(lock)
            waiting = asyncio.gather(*(write(service, run, 1, tool) for run in held))
            for number in range(5):
                assert await write(service, "free", number) == "allow"
            await start_run(service, OPERATOR, StartRun(agent="plain"))
            await halts.set_halt(service, OPERATOR, halts.NewHalt(scope="agent", name="idle"))
            assert not waiting.done()
        return await waiting

    assert installation.operate(story) == ["allow"] * 9


def test_conversations_that_repeat_themselves_in_locked_runs_hold_up_no_other(installation):
    held = [f"held{number}" for number in range(9)]

    async def turn(service, run):
        request = NextTurn(id=run, run=run, agent="plain", provider="acme", model="large")
        request.history, request.contents = (f"m{run}",), (ItemContent(text="Hello."),)
        return (await next_turn(service, OPERATOR, request)).decision.verdict

    async def story(service):
        await begin(service)
        await asyncio.gather(*(turn(service, run) for run in held))
        with psycopg.connect(installation.url) as other:
            other.execute("SELECT FROM runs WHERE id LIKE 'held%' FOR UPDATE")
            waiting = asyncio.gather(*(turn(service, run) for run in held))
            await asyncio.sleep(0.5)
            await halts.set_halt(service, OPERATOR, halts.NewHalt(scope="agent", name="idle"))
            assert not waiting.done()
        return await waiting

    assert installation.operate(story) == ["allow"] * 9


def test_a_conversation_goes_on_where_the_database_is_behind_the_cache(installation):
    """As after a restore, under a replica that kept running."""
    request = NextTurn(id="t1", run="talk", agent="plain", provider="acme", model="large")
    request.history, request.contents = ("m1",), (ItemContent(text="Hello."),)

    async def story(service):
        await begin(service)
        await next_turn(service, OPERATOR, request)
        service.ledger.cache["talk"].state.seq += 3
        return await asyncio.wait_for(next_turn(service, OPERATOR, request), 30)

    decision = installation.operate(story).decision

    assert (decision.verdict, decision.replayed) == ("allow", True)


def test_a_run_that_stays_locked_is_refused_and_so_is_a_long_line_for_it(installation, monkeypatch):
    monkeypatch.setattr(ledger, "PATIENCE_S", 0.3)
    monkeypatch.setattr(ledger, "MAX_IN_LINE", 2)

    async def story(service):
        await begin(service, "held")
        with psycopg.connect(installation.url) as other:
            other.execute("SELECT FROM runs WHERE id = 'held' FOR UPDATE")
            waiting = [asyncio.create_task(write(service, "held", n)) for n in range(3)]
            await asyncio.sleep(0)
            with pytest.raises(UnavailableError):
                await write(service, "held", 3)
            assert not any(each.done() for each in waiting)
            waiting[1].cancel()
            outcomes = await asyncio.gather(waiting[0], waiting[2], return_exceptions=True)
        assert [each.code for each in outcomes] == ["overloaded"] * 2
        assert await write(service, "held", 0) == "allow"

    installation.operate(story)


def test_new_tokens_leave_decisions_alone_and_a_revocation_binds_at_once(installation):
    secret = installation.token("agent", "integrator").encode()

    async def make(service):
        requests = [tokens.NewToken(name=f"t{n}", roles=("auditor",)) for n in range(20)]
        await asyncio.gather(*(tokens.create_token(service, OPERATOR, each) for each in requests))

    async def story(service):
        await begin(service, "run")
        who = await service.authenticator.authenticate(secret)
        loads, load = [], service.ledger.loader.submit
        service.ledger.loader.submit = lambda wanted: loads.append(wanted) or load(wanted)

        installation.operate(make)  # as another replica
        assert await write(service, "run", 1, who=who) == "allow"
        await make(service)
        assert await write(service, "run", 2, who=who) == "allow"
        assert loads == []

        installation.operate(lambda other: tokens.revoke_token(other, OPERATOR, who.token))
        with pytest.raises(UnauthenticatedError):
            await write(service, "run", 3, who=who)
        assert "run" in service.ledger.cache

    installation.operate(story)


def test_each_of_forty_versions_in_use_is_compiled_once_and_a_halt_needs_none(
    installation, monkeypatch
):
    async def publish(service):
        for number in range(40):
            (installation.policies / "pack.yaml").write_text(f"{PACK}# {number}")
            await begin(service, f"run{number}")

    installation.operate(publish)
    compiled, compile_pack = [], policies.compile_pack
    monkeypatch.setattr(policies, "compile_pack", lambda s: compiled.append(s) or compile_pack(s))

    async def story(service):
        await halts.set_halt(service, OPERATOR, halts.NewHalt(scope="tool", name="counted"))
        assert len(compiled) == 1
        for number in range(80):
            assert await write(service, f"run{number % 40}", number) == "allow"
        assert len(compiled) == 40

    installation.operate(story)
