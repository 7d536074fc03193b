"""Which run a proxy uses.

Taint protects only what shares a run, so sharing takes no set-up: one user's proxies that run at
the same time, as one agent against one Gate, use one run. Each holds a shared lock on a file that
names it. The system drops the lock however the proxy ends, so a crash leaves nothing stale.
"""

import asyncio
import fcntl
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import TextIO

from fuseone.client.answers import AgentView
from fuseone.client.asynchronous import AsyncGate, AsyncRun
from fuseone.client.connection import fresh_id
from fuseone.client.errors import FuseOneError, RequestError
from fuseone.client.local import state_folder


class Peers:
    """The proxies that are running now, and the run that they share."""

    def __init__(self, url: str, agent: str) -> None:
        name = sha256(json.dumps([url, agent]).encode()).hexdigest()[:32]
        self._path = Path(state_folder("mcp"), name)
        self._members = self._path.open("a+")
        with self._exclusively():
            if _is_alone(self._members):
                self._members.truncate(0)
                self._members.write(f"mcp-{fresh_id()}")
                self._members.flush()
            fcntl.flock(self._members, fcntl.LOCK_SH)
            self.run = self._path.read_text()

    def leave(self) -> bool:
        """Whether this proxy was the last."""
        with self._exclusively(), self._members:
            return _is_alone(self._members)

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        with self._path.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _is_alone(members: TextIO) -> bool:
    try:
        fcntl.flock(members, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class SharedRun:
    """Joined on first use, so that a Gate which is down costs calls and not the connection."""

    def __init__(
        self,
        gate: AsyncGate,
        agent: str,
        run: str | None,
        workspace: str | None,
        *,
        alone: bool,
        context: Mapping[str, object] | None = None,
    ) -> None:
        self._gate, self._agent, self.workspace = gate, agent, workspace
        self._context = context
        self._peers = None if run or alone else Peers(gate.url, agent)
        self._named = bool(run)
        self.id = run or (self._peers.run if self._peers else f"mcp-{fresh_id()}")
        self._joined: tuple[AsyncRun, AgentView] | None = None
        self._joining: asyncio.Task[tuple[AsyncRun, AgentView]] | None = None

    def another(self, run: str | None) -> "SharedRun":
        """For one client: the run with this id, or else one of its own."""
        return SharedRun(
            self._gate, self._agent, run, self.workspace, alone=run is None, context=self._context
        )

    async def join(self) -> tuple[AsyncRun, AgentView]:
        if self._joined is None:
            if self._joining is None or self._joining.done():
                self._joining = asyncio.create_task(self._join())
            return await asyncio.shield(self._joining)
        return self._joined

    async def _join(self) -> tuple[AsyncRun, AgentView]:
        run = await self._gate.join(self._agent, self.id, self.workspace, context=self._context)
        self._joined = run, await self._gate._agent(self._agent, self.id)
        return self._joined

    async def leave(self) -> None:
        """The last proxy finishes the run. A run that was named is its owner's to finish."""
        last = self._peers.leave() if self._peers else not self._named
        if not (self._joining or self._peers):
            return  # it was never started
        try:
            run = self._joined[0] if self._joined else None
            if last:
                await (run or await self._gate.attach(self.id)).close()
            elif run:
                await run.flush()
        except FuseOneError as error:
            if self._joined or not isinstance(error, RequestError):
                print(f"fuseone mcp: could not close run {self.id}: {error}", file=sys.stderr)
