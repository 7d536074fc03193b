"""The agent that `turn.py` times. It runs on either release's client, and its model and its tool
take no time. For each line of options that it reads, it prints one line of figures."""

import asyncio
import json
import statistics
import sys
import time
import uuid
from contextlib import nullcontext

import fuseone
from fuseone.client import AsyncRun, Gate

TURNS_A_RUN = 20
MODEL = ("anthropic", "claude-sonnet-4-5")
ESTIMATE = {"input_tokens": 2000, "output_tokens": 500}
USAGE = {"input_tokens": 400, "cache_read_input_tokens": 1500, "output_tokens": 120}
RESULT = {"message": "queued", "details": "The message was accepted for delivery. " * 5}


def proposal():
    mail = {"to": "kim@example.com", "subject": uuid.uuid4().hex, "body": "It ships today."}
    return mail, [{"type": "tool_use", "name": "send_email", "input": mail}]


def converse(run, batched):
    with run.batch() if batched else nullcontext():
        for _ in range(TURNS_A_RUN):
            with run.turn(*MODEL, estimate=ESTIMATE) as turn:
                mail, said = proposal()
                turn.report("call", USAGE, said, usage_format="anthropic")
            run.call("send_email", mail, lambda: RESULT)


async def converse_async(run, batched):
    async def send():
        return RESULT

    async with run.batch() if batched else nullcontext():
        for _ in range(TURNS_A_RUN):
            async with run.turn(*MODEL, estimate=ESTIMATE) as turn:
                mail, said = proposal()
                await turn.report("call", USAGE, said, usage_format="anthropic")
            await run.call("send_email", mail, send)


def measure(gate, runner, seconds, batched, asynchronous):
    """A run's time ends once its last result is durable. Starting and checking it are left out."""
    took, cpu, until = [], [], time.perf_counter() + seconds
    while time.perf_counter() < until:
        run = gate.run("support", input="Tell Kim about the orders.")
        began, cpu_before = time.perf_counter(), time.process_time()
        if asynchronous:
            runner.run(converse_async(AsyncRun(run), batched))
        else:
            converse(run, batched)
        took.append(time.perf_counter() - began)
        cpu.append(time.process_time() - cpu_before)
        steps = gate.attach(run.id).view.spend["steps"]
        assert steps == 1 + 8 * TURNS_A_RUN, steps
    per_turn = {"turn_us": statistics.median(took), "client_us": statistics.median(cpu)}
    return {name: 1e6 * each / TURNS_A_RUN for name, each in per_turn.items()}


def main():
    print(fuseone.__file__, flush=True)
    with Gate() as gate, asyncio.Runner() as runner:
        for line in sys.stdin:
            print(json.dumps(measure(gate, runner, **json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
