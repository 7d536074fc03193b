"""The Gate against OPA and a bare Postgres insert, in alternation on the same cores."""

import argparse
import http.client
import json
import os
import re
import resource
import statistics
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg

from fuseone.api.handlers import MAX_IN_FLIGHT
from fuseone.store.private_postgres import postgres_binaries
from tests.bench.filling import bench_installation
from tests.bench.loads import HERE, GateLoad, ratios, spread, wrk
from tests.support.servers import eventually, free_port

PAGES_PER_S = 5
HAPROXY = """
defaults
  mode http
  timeout connect 1s
  timeout client 60s
  timeout server 60s
listen gate
  bind 127.0.0.1:{port}
  http-reuse always
  server one 127.0.0.1:{server}
"""


@contextmanager
def running_opa(folder):
    """With its decision log, and without a further two lines for each request."""
    address = f"127.0.0.1:{free_port()}"
    command = ["opa", "run", "--server", "--skip-version-check", "--addr", address]
    command += ["--set", "decision_logs.console=true", "--log-level", "error", HERE / "gate.rego"]
    log = folder / "opa.log"
    with log.open("a") as file, subprocess.Popen(command, stdout=file, stderr=file) as opa:
        try:
            time.sleep(2)
            wrk(f"http://{address}", 64, 2, what="opa")
            with log.open() as lines:
                assert any('"result":"allow"' in line for line in lines), "OPA logs no decision"
            yield f"http://{address}"
        finally:
            opa.terminate()


@contextmanager
def running_haproxy(load):
    port, settings = free_port(), load.installation.folder / "haproxy.cfg"
    settings.write_text(HAPROXY.format(port=port, server=load.server.port))
    with subprocess.Popen(["haproxy", "-q", "-db", "-f", settings]) as haproxy:
        try:
            time.sleep(0.5)
            yield port
        finally:
            haproxy.terminate()


def behind_a_balancer(load, rounds, seconds):
    """Pages and decisions share HAProxy's connections to the worker."""
    reader = {"authorization": f"Bearer {load.installation.token('reader', 'auditor')}"}

    def load_page(port):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/runs", headers=reader)
            response = connection.getresponse()
            assert response.status == 200 and b"run-" in response.read()

    direct, balanced, pages = [], [], 0
    with running_haproxy(load) as port, ThreadPoolExecutor(1) as pool:
        load_page(port)
        for _ in range(rounds):
            direct.append(load.measure(64, seconds))
            loading = pool.submit(load.measure, 64, seconds, f"http://127.0.0.1:{port}")
            until = time.perf_counter() + seconds
            while (began := time.perf_counter()) < until:
                load_page(port)
                pages += 1
                time.sleep(max(began + 1 / PAGES_PER_S - time.perf_counter(), 0))
            balanced.append(loading.result())
    print(
        f"Behind HAProxy with {pages / rounds / seconds:.1f} pages a second, against direct:"
        f" {spread(ratios(balanced, direct, 'per_s'))}"
    )


def pgbench(installation, clients, seconds):
    installation.sql("CREATE TABLE IF NOT EXISTS floor (id bigserial PRIMARY KEY, body text)")
    script = installation.folder / "insert.sql"
    script.write_text("INSERT INTO floor (body) VALUES (repeat('x', 400));")
    command = [postgres_binaries() / "pgbench", "-n", "-M", "prepared", "-f", script]
    command += ["-c", str(clients), "-T", str(seconds), installation.url]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    per_s = float(re.search(r"tps = ([\d.]+)", printed)[1])
    return {"per_s": per_s, "p50_ms": 1000 * clients / per_s}


class Caller:
    """One connection, with as little of its own cost as Python allows."""

    def __init__(self, load, run, token=None):
        self.connection = http.client.HTTPConnection("127.0.0.1", load.server.port)
        self.headers = {"authorization": f"Bearer {token or load.token}"}
        self.path = f"/v1/runs/{run}/calls"

    def post(self, path, body):
        self.connection.request("POST", path, body, self.headers)
        response = self.connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer
        return answer

    def cycle_ms(self, result):
        began = time.perf_counter()
        id = json.loads(self.post(self.path, b'{"tool":"job_status"}'))["id"]
        self.post(f"{self.path}/{id}/result", result)
        return (time.perf_counter() - began) * 1000


def records(size):
    """A result of about that many bytes, made of small records, which are slow to parse."""
    record = {"id": 123456, "name": "Kim Example", "total": 10.25, "tags": ["a", "b"]}
    return json.dumps({"result": [record] * (size // (len(json.dumps(record)) + 2))}).encode()


def cycles(load):
    caller = Caller(load, "run-0")
    small = [caller.cycle_ms(records(200)) for _ in range(500)]
    large = [caller.cycle_ms(records(2**20)) for _ in range(21)][1:]
    print(f"Ask and result, one client, ms:      {spread(small)}")
    print(f"The same with a 1 MiB result, ms:    {spread(large)}")

    stop, largest = threading.Event(), records(16 * 2**20 - 100)
    other = Caller(load, "run-1", load.installation.token("bulk", "integrator"))
    sent = []

    def send_largest():
        while not stop.is_set():
            sent.append(other.cycle_ms(largest))

    sender = threading.Thread(target=send_largest)
    sender.start()
    eventually(lambda: sent, 60)
    beside = load.measure(1, 8)
    stop.set()
    sender.join()
    print(
        f"One client beside 16 MiB results, ms: median {beside['p50_ms']:.2f},"
        f" 99th percentile {beside['p99_ms']:.2f}; each of those took {statistics.median(sent):.0f}"
    )


def checkpoint_lag(load, seconds):
    """A commit's note for the log is deleted in the transaction that signs a checkpoint over it."""
    lags, oldest = [], "SELECT min(id) FROM unlogged"
    with (
        ThreadPoolExecutor(1) as pool,
        psycopg.connect(load.installation.url, autocommit=True) as connection,
    ):
        loading = pool.submit(wrk, load.server.url, 64, seconds, load.token)
        seen, since = None, time.perf_counter()
        while not loading.done():
            if (now := connection.execute(oldest).fetchone()[0]) != seen:
                lags += [time.perf_counter() - since] if seen else []
                seen, since = now, time.perf_counter()
            time.sleep(0.02)
    print(f"Seconds between checkpoints, at full load: {spread(lags)}")


def flood(load, seconds):
    """Three times as many connections as a worker takes requests in flight."""
    before = load.resident_mb()
    figures = wrk(load.server.url, 3 * MAX_IN_FLIGHT, seconds, load.token, may_fail=True)
    allowed, refused = figures["answers"] - figures["failures"], figures["failures"]
    print(
        f"With {3 * MAX_IN_FLIGHT} connections, a second: {allowed / seconds:.0f} allowed,"
        f" {refused / seconds:.0f} refused. Resident MB: {before}, then {load.resident_mb()}"
    )


def compare(load, opa, connections, rounds, seconds):
    ours, peers = [], {"OPA": [], "pgbench insert": []}
    for _ in range(rounds):
        peers["OPA"].append(wrk(opa, connections, seconds, what="opa"))
        # Or its writing to disk would slow the commits that follow.
        os.truncate(load.installation.folder / "opa.log", 0)
        ours.append(load.measure(connections, seconds))
        time.sleep(1)  # the log catches up on its own time, not on pgbench's
        peers["pgbench insert"].append(pgbench(load.installation, connections, seconds))
    figure, form = ("per_s", ".0f") if connections > 1 else ("p50_ms", ".2f")
    print("Allowed calls a second, 64 connections" if connections > 1 else "Median ms, one client")
    print(f"  {'FuseOne':<26}{spread([each[figure] for each in ours], form)}")
    for name, figures in peers.items():
        own, ratio = [each[figure] for each in figures], ratios(ours, figures, figure)
        print(f"  {name:<26}{spread(own, form):<26}FuseOne against it: {spread(ratio)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=int, default=4)
    parser.add_argument("--workers", default="1")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with bench_installation() as installation, running_opa(installation.folder) as opa:
        assert installation.sql("SHOW fsync") == [("on",)]
        load = GateLoad(installation, "--workers", options.workers)
        print("Each figure is the median of the rounds, then the least and the greatest.")
        compare(load, opa, 64, options.rounds, options.seconds)
        compare(load, opa, 1, options.rounds, max(options.seconds // 2, 1))
        behind_a_balancer(load, options.rounds, options.seconds)
        checkpoint_lag(load, 20)
        cycles(load)
        flood(load, 10)


if __name__ == "__main__":
    main()
