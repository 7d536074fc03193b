"""Real `fuseone` processes on a real Postgres."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psycopg

from fuseone.service.access.tokens import NewToken, create_token
from fuseone.service.callers import OPERATOR
from fuseone.service.core import open_service
from fuseone.service.settings import Settings
from tests.support.forking import Forked, run_forked

REPOSITORY = Path(__file__).parents[2]
TEST_PACK = Path(__file__).with_name("pack")
SHARED = REPOSITORY.parent / "shared"
FUSEONE = str(Path(sys.executable).with_name("fuseone"))
_THIS_CHECKOUT = FUSEONE


def _may_fork(command):
    """Benchmarks measure a process that started as it does in use."""
    return command[0] == _THIS_CHECKOUT and "pytest" in sys.modules


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, timeout_s=20):
    """The condition's first true value."""
    give_up_at = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "the condition never came true"
        time.sleep(0.02)
    return value


class Installation:
    """One database with its keys and its pack, on which any number of servers may run."""

    def __init__(self, folder, url, pack):
        """`pack` is a folder, or the text of a pack's one file."""
        self.folder, self.url = folder, url
        self.policies = pack if isinstance(pack, Path) else folder / "pack"
        if not isinstance(pack, Path):
            self.policies.mkdir(parents=True)
            self.write_pack(pack)
        self.env = {
            **{
                name: value for name, value in os.environ.items() if not name.startswith("FUSEONE_")
            },
            "FUSEONE_DATA": str(folder / "data"),
            "FUSEONE_POLICIES": str(self.policies),
            **({"FUSEONE_DATABASE_URL": url} if url else {}),
        }
        self.servers = []

    def write_pack(self, text):
        (self.policies / "pack.yaml").write_text(text)

    def serve(self, *flags, wait=True, **env):
        server = Server(self, flags, env)
        self.servers.append(server)
        return server.start(wait)

    def run(self, *arguments, input=None, **env):
        """Runs `fuseone ARGUMENTS` to its end."""
        command = [FUSEONE, *map(str, arguments)]
        if _may_fork(command):
            return run_forked(command, self.env | env, input, timeout=200)
        return subprocess.run(
            command, env=self.env | env, input=input, capture_output=True, text=True, timeout=200
        )

    @property
    def settings(self):
        data = self.folder / "data"
        return Settings(data, data / "keys", self.policies, self.url, "http://127.0.0.1", 5, "test")

    def operate(self, operation):
        """Awaits `operation(service)` in this process, which is quicker than a command."""

        async def run():
            async with open_service(self.settings, self.url) as service:
                return await operation(service)

        # In a thread of its own, since Playwright keeps a loop running in this one.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, run()).result()

    def token(self, name, *roles, **limits):
        request = NewToken(name=name, roles=roles, **limits)
        return self.operate(lambda service: create_token(service, OPERATOR, request)).token

    def sql(self, query, *parameters):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(query, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def close(self):
        for server in self.servers:
            server.stop()


class Server:
    def __init__(self, installation, flags, env):
        self.installation = installation
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [FUSEONE, "serve", "--port", str(self.port), *flags]
        self._env = installation.env | env
        self._log = installation.folder / f"server-{self.port}.log"
        self._clients = []
        self.process = None

    def start(self, wait=True):
        with self._log.open("a") as log:
            self.process = (
                Forked(self._command, self._env, self._log, self._log)
                if _may_fork(self._command)
                else subprocess.Popen(self._command, env=self._env, stdout=log, stderr=log)
            )
        if wait:
            self.wait_until_ready()
        return self

    def wait_until_ready(self):
        with httpx.Client(verify=False) as http:

            def ready():
                assert self.process.poll() is None, self.log
                try:
                    return http.get(f"{self.url}/readyz").status_code == 200
                except httpx.TransportError:
                    return False

            eventually(ready, 90)

    @property
    def log(self):
        return self._log.read_text()

    def client(self, token):
        """An httpx client that sends the token."""
        headers = {"authorization": f"Bearer {token}"}
        http = httpx.Client(base_url=self.url, headers=headers, timeout=60, verify=False)
        self._clients.append(http)
        return http

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        return self.start()

    def stop(self):
        for http in self._clients:
            http.close()
        self.process.terminate()
        self.process.wait(60)
