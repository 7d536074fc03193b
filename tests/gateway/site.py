"""A Gate, a stand-in provider, and between them a gateway that runs in this process."""

import asyncio
import socket
import threading
from contextlib import AsyncExitStack

import uvloop

from fuseone.gateway.app import serving
from fuseone.gateway.settings import Provider, Settings
from tests.support.driving import Run, ok
from tests.support.servers import eventually, free_port

KEY = "sk-the-providers-own-key"


class Gateway:
    """Each start makes everything anew, on the same port."""

    def __init__(self, gate_url, token, provider):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._urls = {"openai": provider.openai_url, "anthropic": provider.anthropic_url}
        self._usual = {"agent": "bot", "gate_url": gate_url, "token": token, "wait_s": 0}
        self._loop, self._stack = uvloop.new_event_loop(), AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def _wait_for(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def restart(self, held_key=None, **settings):
        self._wait_for(self._stack.aclose())
        providers = {api: Provider(api, url, held_key) for api, url in self._urls.items()}
        given = self._usual | {"providers": providers} | settings
        listener = socket.create_server(("127.0.0.1", self.port))
        self._wait_for(self._stack.enter_async_context(serving(Settings(**given), listener)))

    def close(self):
        self._wait_for(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class Site:
    def __init__(self, installation, provider):
        self.installation, self.provider = installation, provider
        self.server = installation.serve()
        self.token = installation.token("gateway", "integrator")
        self.admin = self.server.client(installation.token("kim", "admin"))
        self.gateway = Gateway(self.server.url, self.token, provider)
        self.gateway.restart()

    def run(self, id):
        return Run(self.admin, id)

    def newest_run(self):
        return self.run(ok(self.admin.get("/v1/runs", params={"limit": 1}))["runs"][0]["id"])

    def pending(self, run):
        return ok(self.admin.get("/v1/approvals", params={"run": run}))["approvals"]

    def answer(self, run, decision="approve", count=1, **more):
        """Waits for that many approvals, and answers them."""
        eventually(lambda: len(self.pending(run)) >= count)
        for approval in self.pending(run)[:count]:
            body = {"decision": decision, **more}
            ok(self.admin.post(f"/v1/approvals/{approval['id']}", json=body))

    def opened(self, content):
        path = f"/v1/content/{content['ref']}/open"
        return ok(self.admin.post(path, json={"reason": "A test"}))["value"]

    def decisions(self, run):
        """The tool, verdict and code of each decision on a call."""
        decided = [step["data"] for step in self.run(run).steps("gate_decided")]
        return [(d.get("tool"), d["verdict"], d["code"]) for d in decided if "model" not in d]

    def close(self):
        self.gateway.close()
