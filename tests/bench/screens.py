"""Every screen over a million steps, and the Gate while the heaviest ones are asked for."""

import argparse
import http.client
import re
import signal
import statistics
import subprocess
import time
from datetime import UTC, datetime, timedelta

from fuseone.service.evidence.log import cover_all
from tests.bench.filling import bench_installation, fill
from tests.bench.loads import HERE, GateLoad, spread

TARGET_MS = 200
READERS = 32
SHORT, LONG = "/runs/short-0", "/runs/long-0"
UNMATCHED = "/runs?tool=refund"  # no run has it, so every run is looked at
NEVER_BLOCKED = "/runs?verdict=block"
# By name: a path, the body to post if any, and how many people the readers are.
CROWDS = {
    "cost": ("/cost", "", 1),
    "cost-by-many": ("/cost", "", READERS),
    "long-run": (LONG, "", 1),
    "approvals": ("/approvals", "", 1),
    "long-list": ("/v1/runs?limit=1000", "", 1),
    "unmatched-list": (UNMATCHED, "", READERS),
    "feed": ("/v1/feed?limit=10000", "", READERS),
    "export": ("/v1/exports", "{}", 1),
    "report": ("/v1/exports/report", "{}", 1),
    "replay": ("/policies/questions", "", 1),
    "search": ("/v1/content/search", '{"value":"kim@example.org"}', 1),
}


class Reader:
    def __init__(self, server, token):
        self.server, self.token = server, token
        self.connection = http.client.HTTPConnection("127.0.0.1", server.port)

    def load_ms(self, path):
        began = time.perf_counter()
        self.connection.request("GET", path, headers={"authorization": f"Bearer {self.token}"})
        response = self.connection.getresponse()
        self.page = response.read()
        assert response.status == 200, (path, self.page[:300])
        return (time.perf_counter() - began) * 1000


def screens(reader, ids):
    reader.load_ms("/approvals")
    approval = re.search(rb'href="(/approvals/[^"]+)"', reader.page)[1].decode()
    middle = ids[len(ids) // 2]
    ago = [(datetime.now(UTC) - timedelta(days=n)).strftime("%FT%TZ") for n in (28, 27, 0)]
    return [
        *(NEVER_BLOCKED, "/runs?verdict=ask", "/runs?verdict=allow&tool=fetch_page"),
        f"/v1/runs?happened_since={ago[0]}&happened_until={ago[1]}",
        f"/v1/runs?happened_since={ago[2]}",
        *("/runs", f"/runs?before={middle}", "/runs?status=waiting", "/runs?tainted=true"),
        *(UNMATCHED, "/runs?stop=no_action", f"/runs?search={middle}", "/runs?search=past"),
        *("/runs?search=kim@example.com", f"/runs/{middle}", f"/runs/{middle}/seals"),
        *(SHORT, LONG, f"{LONG}?step=9000", f"{LONG}/steps/9000", f"/content/{middle}.1.input"),
        *("/approvals", approval, "/cost", "/cost?by=tool&agent=support", "/cost.csv"),
        *("/runtime", "/policies", "/audit", "/reference"),
    ]


def time_screens(reader, paths, loads):
    print(f"{'Screen, ms':<44}{'first':>8}{'median':>8}{'p95':>8}")
    slowest = 0
    for path in paths:
        first, *others = (reader.load_ms(path) for _ in range(loads + 1))
        p95 = statistics.quantiles(others, n=20, method="inclusive")[-1]
        slowest = max(slowest, p95)
        print(f"{path[:43]:<44}{first:>8.0f}{statistics.median(others):>8.1f}{p95:>8.1f}")
    print(f"The slowest 95th percentile is {slowest:.0f} ms; the target is under {TARGET_MS}.")


def compare_lengths(reader, loads):
    pairs = [reader.load_ms(LONG) / reader.load_ms(SHORT) for _ in range(loads)]
    print(f"A run of 10,000 steps against one of 200: {spread(pairs)}")


def crowd_the_gate(load, names, seconds):
    """A call that fails, as it would for want of a connection, fails the benchmark."""
    tokens = [load.installation.token(f"reader-{n}", "admin") for n in range(READERS)]
    print(f"The Gate beside {READERS} readers who ask again as soon as they are answered")
    for name in names:
        path, body, people = CROWDS[name]
        if path.startswith(("/cost", "/runs", "/approvals")):  # which compiles its templates
            Reader(load.server, tokens[0]).load_ms(path)
        alone = load.measure(64, seconds), load.measure(1, seconds)
        command = ["wrk", "-t1", f"-c{READERS}", "-d1h", "--timeout", "60s"]
        command += ["-s", HERE / "readers.lua", load.server.url, "--", path, body, *tokens[:people]]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as crowd:
            try:
                load.measure(8, 1)
                beside = load.measure(64, seconds), load.measure(1, seconds)
            finally:
                crowd.send_signal(signal.SIGINT)
            printed = crowd.stdout.read()
        answers = float(re.search(r"Requests/sec:\s+([\d.]+)", printed)[1])
        refused = re.search(r"responses: (\d+)", printed)
        print(
            f"  {name:<16}{beside[0]['per_s'] / alone[0]['per_s']:.2f} of its rate alone;"
            f" one client's p99 {beside[1]['p99_ms']:.0f} ms against {alone[1]['p99_ms']:.0f};"
            f" {answers:.1f} answers a second, {refused[1] if refused else 0} refusals",
            flush=True,
        )
        load.server.restart()  # which ends the reads that are still under way
        load.measure(64, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50_000)
    parser.add_argument("--loads", type=int, default=40, help="of each screen")
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--crowds", nargs="*", choices=CROWDS, default=CROWDS)
    options = parser.parse_args()
    with bench_installation() as installation:
        ids = fill(installation, options.runs, 24, "past")
        fill(installation, 1, 204, "short")
        fill(installation, 1, 10_004, "long")
        installation.operate(cover_all)
        load = GateLoad(installation)
        installation.sql("VACUUM ANALYZE")
        [(runs, steps)] = installation.sql("SELECT count(*), sum(seq) FROM runs")
        print(f"{steps:,} steps in {runs:,} runs")
        reader = Reader(load.server, installation.token("reader", "admin"))
        time_screens(reader, screens(reader, ids), options.loads)
        compare_lengths(reader, options.loads)
        crowd_the_gate(load, options.crowds, options.seconds)


if __name__ == "__main__":
    main()
