"""`fuseone mcp` on standard input and output, driven line by line."""

import json
import queue
import subprocess
import sys
import threading
import uuid

import pytest

from tests.client import toy_server
from tests.support.servers import FUSEONE


class Proxy:
    def __init__(self, env, log, agent, flags, server=None):
        command = [FUSEONE, "mcp", "--agent", agent, *flags, "--"]
        self.process = subprocess.Popen(
            [*command, *(server or [sys.executable, toy_server.__file__, log])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
            text=True,
            bufsize=1,
        )
        self._log, self._lines = log, queue.Queue()
        threading.Thread(target=self._read_lines, daemon=True).start()

    def _read_lines(self):
        for line in self.process.stdout:
            self._lines.put(line)

    def write(self, message):
        print(message if isinstance(message, str) else json.dumps(message), file=self.process.stdin)

    def read(self):
        return json.loads(self._lines.get(timeout=20))

    def send(self, method, id=1, **params):
        self.write({"jsonrpc": "2.0", "id": id, "method": method, "params": params})

    def ask(self, method, **params):
        self.send(method, **params)
        answer = self.read()
        return answer.get("result", answer.get("error"))

    def call(self, name, arguments=None, **params):
        """The text of the tool's result."""
        result = self.ask("tools/call", name=name, arguments=arguments or {}, **params)
        return " ".join(block["text"] for block in result["content"])

    def received(self, method="tools/call"):
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        return [m.get("params") for m in map(json.loads, lines) if m.get("method") == method]

    def close(self):
        self.process.stdin.close()
        return self.process.wait(30)


@pytest.fixture
def run():
    return uuid.uuid4().hex


@pytest.fixture
def start(env, tmp_path):
    proxies = []

    def start(*flags, agent="worker", server=None, **variables):
        proxies.append(
            Proxy(env | variables, tmp_path / f"log{len(proxies)}", agent, flags, server)
        )
        return proxies[-1]

    yield start
    for proxy in proxies:
        proxy.process.terminate()
        proxy.process.wait(30)
