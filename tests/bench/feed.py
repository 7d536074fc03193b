"""The Gate's rate with a follower and the exporter running, against its rate alone."""

import argparse
import json
import os
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from tests.bench.filling import bench_installation
from tests.bench.loads import GateLoad, ratios, spread
from tests.support.following import spans_in
from tests.support.receiver import receiving
from tests.support.servers import FUSEONE, eventually


def cpu_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def position_of(cursor):
    return int(cursor.partition("-")[0])


class Followers:
    """Both commands, as real processes."""

    def __init__(self, stack, load):
        folder, token = load.installation.folder, load.installation.token("siem", "auditor")
        self.http, self.receiver = load.server.client(token), stack.enter_context(receiving())
        self.lines, self.cursors = folder / "steps.jsonl", [folder / "a", folder / "b"]
        env = load.installation.env | {"FUSEONE_URL": load.server.url, "FUSEONE_TOKEN": token}
        commands = [["feed", "-o", self.lines], ["otel", "--endpoint", self.receiver.url]]
        self.processes = []
        for command, cursor in zip(commands, self.cursors, strict=True):
            process = subprocess.Popen([FUSEONE, *command, "--cursor", cursor], env=env)
            stack.callback(stack.enter_context(process).kill)
            self.processes.append(process)

    def signal(self, number):
        for process in self.processes:
            process.send_signal(number)

    def places(self):
        saved = [json.loads(each.read_text())["after"] for each in self.cursors if each.exists()]
        return [position_of(cursor) for cursor in saved] if len(saved) == 2 else [0]

    def catch_up(self):
        """How long that took."""
        began = time.perf_counter()
        end = self.http.get("/v1/feed", params={"after": "now"}).json()["next"]
        eventually(lambda: min(self.places()) >= position_of(end), 300)
        return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3)
    options = parser.parse_args()
    with bench_installation() as installation, ExitStack() as stack:
        load = GateLoad(installation)
        followers = Followers(stack, load)
        followers.catch_up()
        alone, followed, behind = [], [], []
        pids = [load.server.process.pid, *(each.pid for each in followers.processes)]
        costs, count = [], "SELECT count(*) FROM steps"
        for _ in range(options.rounds):
            [(before,)] = installation.sql(count)
            followers.signal(signal.SIGSTOP)
            idle = cpu_s(pids[0])
            alone.append(load.measure(64, options.seconds))
            used = [cpu_s(pid) for pid in pids]
            followers.signal(signal.SIGCONT)
            followers.catch_up()
            [(after,)] = installation.sql(count)
            spent = [cpu_s(pid) - then for pid, then in zip(pids, used, strict=True)]
            spent.insert(0, used[0] - idle)
            costs.append([each * 1e6 / (after - before) for each in spent])
            followed.append(load.measure(64, options.seconds))
            behind.append(followers.catch_up())

        print("Each figure is the median of the rounds, then the least and the greatest.")
        for name, figures in (("alone", alone), ("with both followers", followed)):
            rates, slowest = ([each[key] for each in figures] for key in ("per_s", "p99_ms"))
            print(
                f"Calls a second, {name}: {spread(rates, '.0f')}; p99 ms {spread(slowest, '.0f')}"
            )
        print(f"The Gate keeps: {spread(ratios(followed, alone, 'per_s'))}")
        print(f"Seconds for both to catch up after the load: {spread(behind)}")
        names = ("the worker, deciding", "the worker, feeding both", "fuseone feed", "fuseone otel")
        for name, each in zip(names, zip(*costs, strict=True), strict=True):
            print(f"CPU µs a step, {name}: {spread(each, '.1f')}")

        [(steps, decisions)] = installation.sql(
            "SELECT count(*), count(*) FILTER (WHERE position(%s IN body) > 0) FROM steps",
            b'"kind":"gate_decided"',
        )
        followers.catch_up()
        with followers.lines.open("rb") as lines:
            assert sum(1 for _ in lines) >= steps  # calls may have passed their deadline since
        sent = (spans_in(body) for _, body in followers.receiver.received)
        assert sum(span.name.startswith("decide ") for each in sent for span in each) == decisions
        print(f"The file has all {steps:,} steps, and the receiver all {decisions:,} decisions.")


if __name__ == "__main__":
    main()
