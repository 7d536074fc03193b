"""A report of a quarter of a million steps, through the real command.

Its figures must equal a count from a separate export, by code that shares nothing with it. It is
also made when a quarter of the steps are there, to show how its memory grows.
"""

import asyncio
import random
import time
from datetime import UTC, datetime, timedelta

import click

from fuseone.gate import requests
from fuseone.gate.commands import approving, asking, ending, reporting, starting
from fuseone.service.callers import OPERATOR
from fuseone.service.core import world_of
from fuseone.service.policies.publishing import publish_folder
from fuseone.trail.kinds import ContentOpened
from fuseone.trail.values import Json
from tests.bench.evidence import measure
from tests.bench.filling import bench_installation
from tests.support.recount import counted, shown

PACK = """
tools:
  lookup: {effect: read, cost: 0.001, stall: false}
  refund: {effect: financial, cost: 0.02}
agents:
  support: {tools: ["*"], ceilings: {cost: 1000, tokens: 100000000}}
  payroll: {tools: ["*"], ceilings: {cost: 1000, tokens: 100000000}}
rules:
  large: {tools: [refund], when: args.amount > 5000, then: ask, approvers: [finance], quorum: 2}
  huge: {tools: [refund], when: args.amount > 9000, then: block}
rates:
  currency: EUR
  models: {anthropic/claude-sonnet-4-5: {input: 3, output: 15}}
"""
DAYS = 90
STEPS_A_RUN = 25


def _history(number, people):
    async def operation(work):
        chance = random.Random(number)
        work.now_ms = int((time.time() - chance.uniform(1, DAYS + 1) * 86_400) * 1000)
        run = work.create(f"run-{number}")
        world = await world_of(work, OPERATOR, run)
        agent = chance.choice(["support", "payroll"])
        starting.start(run, requests.StartRun(agent=agent, input=Json.of("Refund me.")), world)
        while run.state.seq < STEPS_A_RUN - 2:
            run.now_ms += chance.randrange(2000)
            [act] = chance.choices([_turn, _lookup, _refund], [5, 4, 1])
            act(run, world, chance, people)
        ending.finish(run, None, world)
        if chance.random() < 0.2:
            run.actor, reason = chance.choice(people), f"Complaint {number}"
            run.seal(ContentOpened(f"run-{number}.1.input", run.keep_text("reason", reason)))

    return operation


def _turn(run, world, chance, _people):
    ask = requests.AskTurn(provider="anthropic", model="claude-sonnet-4-5")
    usage = Json.of({"input_tokens": chance.randrange(1, 9000), "output_tokens": 120})
    result = requests.TurnResult(action="call", usage=usage, estimated=chance.random() < 0.05)
    reporting.report_turn(run, asking.ask_turn(run, ask, world).decided.id, result, world)


def _call(run, world, tool, arguments):
    ask = requests.AskCall(tool=tool, arguments=Json.of(arguments))
    decided = asking.ask_call(run, ask, world).decided
    if decided.verdict == "allow":
        reporting.report_call(run, decided.id, requests.CallResult(result=Json.of("ok")), world)
    return decided


def _lookup(run, world, _chance, _people):
    _call(run, world, "lookup", {"order": run.state.seq})


def _refund(run, world, chance, people):
    arguments = {"amount": chance.randrange(12_000), "order": run.state.seq}
    approval = _call(run, world, "refund", arguments).approval
    for person in chance.sample(people, 2):
        if approval in run.state.pending:
            run.now_ms += chance.randrange(600_000)
            run.actor, decision = person, chance.choices(["approve", "refuse"], [9, 1])[0]
            approving.answer(run, approval, requests.Answer(decision=decision), ["finance"])
    run.actor = OPERATOR.id
    if approval:
        _call(run, world, "refund", arguments)


def fill(installation, numbers, people):
    async def lane(service):
        for number in numbers:
            await service.ledger.change(f"run-{number}", OPERATOR.id, _history(number, people))

    async def load(service):
        await publish_folder(service)
        await asyncio.gather(*(lane(service) for _ in range(32)))

    installation.operate(load)
    installation.sql("ANALYZE")
    return installation.sql("SELECT count(*) FROM steps")[0][0]


@click.command(help=__doc__)
@click.option("--steps", default=250_000, show_default=True)
def main(steps):
    today, runs, peaks = datetime.now(UTC).date(), steps // STEPS_A_RUN, []
    # It ends today, since a period goes by when steps were logged. Its start cuts some runs.
    period = "--from", today - timedelta(days=DAYS), "--to", today
    with bench_installation(PACK) as installation:
        for name in ("kim", "lee", "ada"):
            installation.token(name, "approver")
        people = [id for (id,) in installation.sql("SELECT id FROM principals ORDER BY name")]
        page, bundle = installation.folder / "report.html", installation.folder / "export.jsonl"
        print(f"{'Steps':>9}{'Seconds':>9}{'Steps a CPU sec.':>18}{'Peak MB':>9}{'File, kB':>10}")
        for numbers in (range(runs // 4), range(runs // 4, runs)):
            made = fill(installation, iter(numbers), people)
            took_s, cpu_s, peak_mb, _ = measure(installation, "report", *period, "-o", page)
            peaks.append(peak_mb)
            size_kb = page.stat().st_size / 1000
            print(f"{made:9,}{took_s:9.1f}{made / cpu_s:18,.0f}{peak_mb:9.0f}{size_kb:10,.0f}")
        _, export_cpu_s, *_ = measure(installation, "export", *period, "-o", bundle)
        with bundle.open() as lines:
            expected, figures = counted(lines), shown(page.read_text())
    assert figures == expected, set(figures.items()) ^ set(expected.items())
    print(f"Four times the steps take {peaks[1] / peaks[0]:.2f} times the memory.")
    print(f"The report takes {cpu_s / export_cpu_s:.1f} times the CPU of the export alone.")
    print(f"All {len(figures)} figures that are not zero equal the count from the export.")


if __name__ == "__main__":
    main()
