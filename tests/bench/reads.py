"""CPU time of what is off the decision path, against release 1.0.0 on the same stored history.

Release 1.0.0 fills a database, and this tree serves a copy of it. They take turns at each request.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tests.bench.loads import spread
from tests.bench.release import serving, unpack_release
from tests.support.servers import REPOSITORY

FILL = """
import sys
from pathlib import Path
from fuseone.service.evidence.log import cover_all
from fuseone.store.private_postgres import private_postgres
from fuseone.store.schema import migrate
from tests.bench.filling import fill
from tests.support.servers import Installation

folder = Path(sys.argv[1])
with private_postgres(folder / "data") as url:
    migrate(url)
    installation = Installation(folder, url, Path("policies/starter").resolve())
    fill(installation, int(sys.argv[2]), 24, "past")
    installation.operate(cover_all)
    installation.sql("VACUUM ANALYZE")
"""
PATHS = [
    *("/v1/runs", "/v1/runs?status=waiting", "/v1/runs?search=past-7", "/v1/runs/past-7"),
    *("/v1/runs/past-7/steps", "/v1/approvals", "/v1/health", "/v1/tokens", "/v1/erasures"),
    *("/v1/legal-holds", "/v1/log/checkpoints?limit=5", "/v1/runs/past-7/verification"),
    *("/runs", "/runs/past-7", "/approvals", "/cost", "/runtime", "/audit"),
]
SUBJECT_RUNS = 100


def cpu_ms(pid):
    """Of a process's threads."""
    total = 0
    for stat in Path(f"/proc/{pid}/task").glob("*/schedstat"):
        with suppress(OSError):
            total += int(stat.read_text().split()[0])
    return total / 1e6


class Tree:
    def __init__(self, source, data, worker):
        self.worker = worker.pid
        self.postgres = int((data / "postgres/postmaster.pid").read_text().split()[0])
        create = [sys.executable, "-m", "fuseone", "token", "create", "reader", "--role", "admin"]
        env = {name: value for name, value in os.environ.items() if "FUSEONE_" not in name}
        token = subprocess.check_output(
            create, cwd=source, env=env | {"FUSEONE_DATA": data}, stderr=subprocess.DEVNULL
        )
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{worker.port}",
            headers={"authorization": b"Bearer " + token.strip()},
            timeout=600,
            verify=False,
        )
        self._numbers = itertools.count()

    def _clocks(self):
        backends = Path(f"/proc/{self.postgres}/task/{self.postgres}/children").read_text().split()
        return {pid: cpu_ms(pid) for pid in (self.worker, *backends)}

    def cost_ms(self, prepare, times):
        """The worker's CPU time for one action, and that with Postgres's added."""
        actions = [prepare(self) for _ in range(times)]
        before = self._clocks()
        for act in actions:
            act()
        spent = {pid: max(ms - before.get(pid, 0), 0) / times for pid, ms in self._clocks().items()}
        return spent[self.worker], sum(spent.values())

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status()

    def start(self, **more):
        id = f"new-{next(self._numbers)}"
        self.post("/v1/runs", id=id, agent="support", input="Where is order 7?", **more)
        return id

    def finishing(self):
        run = self.start()
        return lambda: self.post(f"/v1/runs/{run}/finish", answer="It ships today.")

    def erasing(self):
        subject = f"customer-{next(self._numbers)}"
        for _ in range(SUBJECT_RUNS):
            self.post(f"/v1/runs/{self.start(subjects=[subject])}/finish", answer="Done.")
        return lambda: self.post("/v1/erasures", subject=subject, reason="Benchmark")


def getting(path):
    return lambda tree: lambda: tree.http.get(path).raise_for_status()


def searching(tree):
    return lambda: tree.post("/v1/content/search", value="kim@example.org")


def actions(times):
    """By name, what prepares an action, and how many are timed together."""
    return {
        "An idle second": (lambda tree: lambda: time.sleep(1), 1),
        **{f"GET {path}": (getting(path), times) for path in PATHS},
        "Start a run": (lambda tree: tree.start, times),
        "Finish a run": (Tree.finishing, times),
        "Search all content": (searching, 1),
        f"Erase {SUBJECT_RUNS} runs": (Tree.erasing, 1),
    }


def compare(old, new, name, prepare, times, rounds):
    for tree in (old, new):
        tree.cost_ms(prepare, min(times, 8))  # so that statements and templates are compiled
    costs = [[tree.cost_ms(prepare, times) for tree in (old, new)] for _ in range(rounds)]
    least = [min(pair[n][0] for pair in costs) for n in (0, 1)]
    worker, both = (spread([b[n] / a[n] for a, b in costs]) for n in (0, 1))
    print(f"{name:<36}{least[0]:>8.2f}{least[1]:>8.2f}  {worker:<22}{both}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, help="a checkout of it")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--times", type=int, default=10, help="of each request in a round")
    parser.add_argument("--only", nargs="+", default=[""], help="words in the rows' names")
    options = parser.parse_args()
    with TemporaryDirectory() as temporary, ExitStack() as stack:
        folder = Path(temporary)
        release = options.release or unpack_release(folder / "release")
        fill = [sys.executable, "-c", FILL, folder, str(options.runs)]
        subprocess.run(fill, cwd=release, check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["cp", "-a", folder / "data", folder / "copy"], check=True)  # with owners
        pack = shutil.copytree(release / "policies/starter", folder / "pack")
        trees = [
            Tree(source, data, stack.enter_context(serving(source, data, pack)))
            for source, data in ((release, folder / "data"), (REPOSITORY, folder / "copy"))
        ]
        print(f"{'Least ms in the worker':<36}{'1.0.0':>8}{'today':>8}  {'Ratio':<22}With Postgres")
        for name, (prepare, times) in actions(options.times).items():
            if any(word in name for word in options.only):
                compare(*trees, name, prepare, times, options.rounds)


if __name__ == "__main__":
    main()
