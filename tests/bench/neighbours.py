"""An ordinary client beside each kind of heavy caller, against the same client alone."""

import argparse
import json
import resource
import statistics
import threading
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import structlog

from tests.bench.filling import bench_installation, fill
from tests.bench.heavy_callers import LOADS, PACK, Caller, Site, cost_readers
from tests.bench.loads import RUNS, GateLoad

MOST_SLOWDOWN = 5
MOST_RESIDENT_MB = 500
LEAST_SHARE = 0.6
PAUSE_S = 0.002
CLIENT_RUNS = 8


def ordinary_client(port, token, seconds):
    """Asks about a write and reports it, in each of a few runs. Gives milliseconds and failures.

    Now and then it starts a run and reads it, untimed, since those need other connections.
    """
    caller, round = Caller(port, token), uuid.uuid4().hex[:6]
    took_ms, failures, stop_at = [], 0, time.perf_counter() + seconds
    while time.perf_counter() < stop_at:
        id = f"{round}-{len(took_ms)}"
        path = f"/v1/runs/run-{len(took_ms) // 2 % CLIENT_RUNS}/calls"
        ask = {"id": id, "tool": "send_email", "arguments": {"to": "kim@example.com", "id": id}}
        for where, body in (path, ask), (f"{path}/{id}/result", {"result": "sent"}):
            began = time.perf_counter()
            status, answer = caller.send("POST", where, body)
            took_ms.append((time.perf_counter() - began) * 1000)
            failures += status != 200 or json.loads(answer).get("verdict", "allow") != "allow"
            time.sleep(PAUSE_S)
        if len(took_ms) % 100 == 2:
            failures += caller.send("POST", "/v1/runs", {"agent": "support", "id": id})[0] != 201
            failures += caller.send("GET", f"/v1/runs/{id}")[0] != 200
    return took_ms, failures


def p99(took_ms):
    return statistics.quantiles(took_ms, n=100, method="inclusive")[-1]


class Memory:
    """The kernel's record of each process's peak, which can be reset."""

    def __init__(self, pid):
        self.pid = pid

    def helpers(self):
        lists = Path(f"/proc/{self.pid}/task").glob("*/children")
        return [pid for each in lists for pid in each.read_text().split()]

    def reset(self):
        for pid in (self.pid, *self.helpers()):
            with suppress(OSError):
                Path(f"/proc/{pid}/clear_refs").write_text("5")

    def peak_mb(self, pid):
        with suppress(OSError, IndexError):
            status = Path(f"/proc/{pid}/status").read_text()
            return int(status.partition("VmHWM:")[2].split()[0]) // 1024
        return 0


def beside(load, site, measure):
    """A load is a generator: it prepares, yields one round of its work, and then tidies up."""
    steps, stop, rounds = load(site), threading.Event(), []
    one_round = next(steps)
    one_round()  # which starts any helper process

    def repeat():
        while not stop.is_set():
            one_round()
            rounds.append(1)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        figures = measure()
        assert thread.is_alive(), "the load has failed"
    finally:
        stop.set()
        thread.join()
        next(steps, None)
    return *figures, len(rounds)


def compare(names, site, measure):
    memory, alone, rows = Memory(site.server.process.pid), [measure()], []
    for number, name in enumerate(names, 1):
        memory.reset()
        figures = beside(LOADS[name], site, measure)
        helpers = max(map(memory.peak_mb, memory.helpers()), default=0)
        rows.append((name, *figures, memory.peak_mb(memory.pid), helpers))
        if number % 8 == 0 or number == len(names):
            alone.append(measure())
    alone_ms = p99([each for took_ms, _ in alone for each in took_ms])
    print(f"Alone, the client's 99th percentile is {alone_ms:.2f} ms.")
    titles = ("p99 ms", "x alone", "max ms", "failed", "rounds", "worker MB", "helper MB")
    print(f"{'Beside':<20}" + "".join(f"{title:>10}" for title in titles))
    for name, took_ms, failures, rounds, worker_mb, helper_mb in rows:
        ratio = p99(took_ms) / alone_ms
        missed = ratio > MOST_SLOWDOWN or failures or worker_mb >= MOST_RESIDENT_MB
        print(
            f"{name:<20}{p99(took_ms):>10.2f}{ratio:>10.1f}{max(took_ms):>10.0f}{failures:>10}"
            f"{rounds:>10}{worker_mb:>10}{helper_mb:>10}" + "  missed" * bool(missed)
        )
    print(f"The targets: {MOST_SLOWDOWN} times, no failed call, a worker under 500 MB.")


def share_beside_readers(gate, site, seconds):
    before = gate.measure(64, seconds)["per_s"]
    crowded, _ = beside(cost_readers, site, lambda: [gate.measure(64, seconds)["per_s"]])
    share = crowded / statistics.mean([before, gate.measure(64, seconds)["per_s"]])
    print(f"Beside 32 readers of Cost the Gate keeps {share:.2f} of its rate.", end=" ")
    print(f"The target: {LEAST_SHARE}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loads", nargs="+", choices=LOADS, default=list(LOADS), metavar="LOAD")
    parser.add_argument("--seconds", type=int, default=2, help="beside each load")
    parser.add_argument("--history", type=int, default=2 * RUNS, help="runs that Cost sums up")
    parser.epilog = f"The loads: {', '.join(LOADS)}."
    options = parser.parse_args()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with (
        bench_installation(PACK) as installation,
        ProcessPoolExecutor(1, get_context("spawn")) as elsewhere,
    ):
        if "cost-readers" in options.loads:
            fill(installation, options.history, 50, prefix="past")
        gate = GateLoad(installation)
        site = Site(installation, gate.server)

        def measure():
            arguments = (gate.server.port, gate.token, options.seconds)
            return elsewhere.submit(ordinary_client, *arguments).result()

        compare(options.loads, site, measure)
        if "cost-readers" in options.loads:
            share_beside_readers(gate, site, options.seconds + 1)


if __name__ == "__main__":
    main()
