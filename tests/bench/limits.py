"""Calls a second under a limit in which every call has its own key, against no limit."""

import argparse
import time

from tests.bench.filling import bench_installation
from tests.bench.loads import GateLoad, ratios, spread
from tests.support.servers import eventually

PACK = """
tools:
  lookup_order: {effect: read}
  fetch_page: {effect: read, external: true}
  send_email: {effect: write}
agents:
  support: {tools: ["*"], unattended: write, ceilings: {calls: 1000000, steps: 10000000}}
"""
LIMITS = {
    "many keys": "limits: {mails: {tools: [send_email], per: args.subject, max: 5, window: 24h}}",
    "one key": "limits: {all-mails: {tools: [send_email], max: 100000000, window: 24h}}",
}


def measure(load, limits, seconds):
    def versions():
        return load.installation.sql("SELECT count(*) FROM notable WHERE kind = 'policy_loaded'")

    before = versions()
    load.installation.write_pack(f"{PACK}{limits}\n# {time.time()}")
    eventually(lambda: versions() != before)
    load.measure(64, 1)
    return load.measure(64, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=int, default=3)
    options = parser.parse_args()
    with bench_installation(PACK) as installation:
        load = GateLoad(installation)
        figures = {name: [] for name in ("none", *LIMITS)}
        for _ in range(options.rounds):
            for name, rounds in figures.items():
                rounds.append(measure(load, LIMITS.get(name, ""), options.seconds))
        [(shares,)] = installation.sql("SELECT count(*) FROM limit_shares")
    assert shares >= sum(each["answers"] for name in LIMITS for each in figures[name])
    print(f"No limit, calls a second: {spread([each['per_s'] for each in figures['none']], '.0f')}")
    for name in LIMITS:
        print(
            f"With {name}, against none: {spread(ratios(figures[name], figures['none'], 'per_s'))}"
        )


if __name__ == "__main__":
    main()
