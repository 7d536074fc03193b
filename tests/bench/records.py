"""What a decision that reads a record costs in a run with 10,000 records, against one with 10.

The service runs in this process, so no HTTP overhead flatters the ratio. Each decision reads a
record chosen at random, and commits. Cold means that the process has forgotten every run and all
content, as after a restart or on another replica.
"""

import argparse
import random
import statistics
import time

from fuseone.gate.requests import AskCall, CallResult, StartRun
from fuseone.service.callers import Caller
from fuseone.service.runs import calls, lifecycle
from fuseone.trail.values import Json
from tests.bench.filling import bench_installation
from tests.bench.loads import spread
from tests.support.embedded import embedded

PACK = """
tools:
  get_orders: {effect: read, stall: false, records: {order: {key: it.id}}}
  refund: {effect: financial, repeat: always}
agents:
  support: {tools: ['*'], unattended: financial, ceilings: {calls: 100000, steps: 1000000}}
rules:
  own-and-paid:
    tools: [refund]
    when: >
      record('order', args.order) == null || record('order', args.order).customer != context.id
      || money(args.amount) > money(record('order', args.order).total)
    then: block
"""
WHO = Caller("bench", "bench", frozenset({"integrator"}))


async def run_with(service, records, a_result):
    start = StartRun(agent="support", context=Json.of({"id": "kim"}))
    run = (await lifecycle.start_run(service, WHO, start))[0].id
    for first in range(0, records, a_result):
        orders = [
            {"id": f"A-{n}", "customer": "kim", "item": "Desk lamp", "total": "39.00"}
            for n in range(first, first + a_result)
        ]
        asked = await calls.ask(service, WHO, run, AskCall(tool="get_orders"))
        await calls.report_call(service, WHO, run, asked.id, CallResult(result=Json.of(orders)))
    return run, records


async def decision_s(service, run, records, cold):
    arguments = {"order": f"A-{random.randrange(records)}", "amount": 5, "n": time.time_ns()}
    request = AskCall(tool="refund", arguments=Json.of(arguments))
    if cold:
        service.ledger.cache.clear()
        service.ledger.contents.clear()
    began = time.perf_counter()
    assert (await calls.ask(service, WHO, run, request)).verdict == "allow"
    return time.perf_counter() - began


async def ratio(service, large, small, cold, decisions):
    """The two runs take turns, so that both meet the same noise."""
    took = [
        [await decision_s(service, *run, cold) for run in (large, small)] for _ in range(decisions)
    ]
    return statistics.median(a for a, _ in took) / statistics.median(b for _, b in took)


async def measure(service, sizes, decisions):
    small = await run_with(service, 10, 10)
    for a_result in sizes:
        large = await run_with(service, 10_000, a_result)
        for _ in range(10_000 // a_result):  # so that most results are in the cache
            await decision_s(service, *large, cold=False)
        for cold in (False, True):
            ratios = [await ratio(service, large, small, cold, decisions) for _ in range(5)]
            shape = f"{a_result:,} records a result"
            print(f"{shape + ',':<26} {'cold' if cold else 'warm'}: {spread(ratios)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records-a-result", type=int, nargs="+", default=[10, 100, 10_000])
    parser.add_argument("--decisions", type=int, default=40)
    options = parser.parse_args()
    random.seed(1)
    with bench_installation(PACK) as installation, embedded(installation) as site:
        site.do(measure, options.records_a_result, options.decisions)


if __name__ == "__main__":
    main()
