"""Today's Gate against release 1.0.0, in alternating rounds on the same cores and the same pack.

Each is measured on plain connections, and on connections that have first fetched a page.
"""

import argparse
import asyncio
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import uvloop

from fuseone.store.private_postgres import private_postgres
from tests.bench.loads import ratios, spread
from tests.support.servers import REPOSITORY, eventually, free_port

RELEASE_COMMIT = "aeba115"
RUNS = 500
_numbers = itertools.count()


def unpack_release(folder):
    """It runs on this environment's libraries, so that only FuseOne differs."""
    archive = subprocess.run(
        ["git", "archive", RELEASE_COMMIT], cwd=REPOSITORY, capture_output=True, check=True
    )
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


class Worker:
    def __init__(self, pid, port, token):
        self.pid, self.port, self.token = pid, port, token
        self.headers = f"Host: gate\r\nAuthorization: Bearer {token}\r\n"

    def cpu_s(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    async def exchange(self, connection, line, body=""):
        reader, writer = connection
        request = f"{line} HTTP/1.1\r\n{self.headers}Content-Length: {len(body)}\r\n\r\n{body}"
        writer.write(request.encode())
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        assert head.startswith(b"HTTP/1.1 20"), answer
        return answer

    async def start_runs(self):
        connection = await asyncio.open_connection("127.0.0.1", self.port)
        ceilings = {"calls": 10**9, "steps": 10**9}
        for number in range(RUNS):
            run = {"id": f"run-{number}", "agent": "support", "input": "Hi", "ceilings": ceilings}
            await self.exchange(connection, "POST /v1/runs", json.dumps(run))
        connection[1].close()

    async def ask(self, connection, until):
        """Asks for a fresh write in each run in turn. Returns how many were allowed."""
        allowed = 0
        while time.perf_counter() < until:
            number = next(_numbers)
            mail = f'{{"to":"kim@example.com","subject":"Order {number}","body":"It ships today."}}'
            body = f'{{"id":"c{number}","tool":"send_email","arguments":{mail}}}'
            answer = await self.exchange(
                connection, f"POST /v1/runs/run-{number % RUNS}/calls", body
            )
            assert b'"verdict":"allow"' in answer, answer
            allowed += 1
        return allowed

    async def measure(self, count, seconds, page=False):
        connections = [await asyncio.open_connection("127.0.0.1", self.port) for _ in range(count)]
        for connection in connections if page else ():
            await self.exchange(connection, "GET /sign-in")
        cpu_s, began = self.cpu_s(), time.perf_counter()
        allowed = sum(await asyncio.gather(*(self.ask(c, began + seconds) for c in connections)))
        took_s, cpu_s = time.perf_counter() - began, self.cpu_s() - cpu_s
        for _, writer in connections:
            writer.close()
        return {"per_s": allowed / took_s, "cpu_us": 1e6 * cpu_s / allowed}


@contextmanager
def serving(source, folder, pack):
    """`python -m` takes the package from its working directory, which is `source`."""
    port, fuseone = free_port(), [sys.executable, "-m", "fuseone"]
    with private_postgres(folder) as url, (folder / "log").open("w") as log:
        env = {name: value for name, value in os.environ.items() if "FUSEONE_" not in name}
        env |= {"FUSEONE_DATA": folder, "FUSEONE_DATABASE_URL": url, "FUSEONE_POLICIES": pack}
        where = {"cwd": source, "env": env}
        with subprocess.Popen(
            [*fuseone, "serve", "--port", str(port)], stderr=log, **where
        ) as server:
            try:
                eventually(lambda: is_ready(port), 90)
                create = [*fuseone, "token", "create", "bench", "--role", "integrator"]
                worker = Worker(
                    server.pid,
                    port,
                    subprocess.check_output(create, text=True, stderr=log, **where).strip(),
                )
                uvloop.run(worker.start_runs())
                uvloop.run(worker.measure(64, 1))
                yield worker
            finally:
                server.terminate()


def is_ready(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/readyz", verify=False).is_success
    except httpx.TransportError:
        return False


def report(figures):
    print("Each figure is the median of the rounds, then the least and the greatest.")
    baseline = figures["1.0.0", False]
    titles = {"cpu_us": "The worker's CPU time a decision, µs", "per_s": "Allowed calls a second"}
    for figure, title in titles.items():
        print(title)
        for (name, page), rounds in figures.items():
            own = spread([each[figure] for each in rounds], ".0f")
            label = f"{name}, {'after a page' if page else 'plain'}"
            ratio = spread(ratios(rounds, baseline, figure))
            print(f"  {label:<22}{own:<24}against 1.0.0, plain: {ratio}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--release", type=Path, help=f"a checkout of it (default: {RELEASE_COMMIT})"
    )
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--connections", type=int, default=64)
    options = parser.parse_args()
    with TemporaryDirectory() as temporary, ExitStack() as stack:
        folder = Path(temporary)
        release = options.release or unpack_release(folder / "release")
        pack = shutil.copytree(release / "policies/starter", folder / "pack")
        workers = {
            name: stack.enter_context(serving(source, folder / name, pack))
            for name, source in {"1.0.0": release, "today": REPOSITORY}.items()
        }
        figures = {(name, page): [] for page in (False, True) for name in workers}
        for round in range(options.rounds):
            for name, page in sorted(figures, reverse=bool(round % 2)):
                measuring = workers[name].measure(options.connections, options.seconds, page)
                figures[name, page].append(uvloop.run(measuring))
    report(figures)


if __name__ == "__main__":
    main()
