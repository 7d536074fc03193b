"""A released call on its way through the server, which may take several requests."""

import asyncio
from collections.abc import Awaitable

from fuseone.client.asynchronous import AsyncCall, AsyncRun
from fuseone.client.errors import AbortedError, FuseOneError
from fuseone.client.mcp.messages import Message, Undelivered, member
from fuseone.client.threads import in_thread

# These vary between equal results, and would hide a stall.
_PLUMBING = ("_meta", "resultType", "ttlMs", "cacheScope")


def embeds_resource(answer: Message) -> bool:
    """Whether a prompt holds a resource, which is outside content however it is fetched."""
    listed = member(answer, "result").get("messages")
    contents = [each.get("content") for each in _objects(listed)]
    blocks = [block for content in contents for block in _objects(content)]
    return any(block.get("type") in ("resource", "resource_link") for block in blocks)


def _objects(value: object) -> list[Message]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


class Released:
    def __init__(self, call: AsyncCall, *, external: bool) -> None:
        self._call, self._external = call, external
        call.blocking._begin()

    async def confirm(self) -> None:
        """Before a further request: the run may have been cancelled or halted since the last."""
        try:
            await in_thread(self._call.blocking._heartbeat)
            self._call.blocking.raise_if_stopped()
        except (FuseOneError, asyncio.CancelledError):
            await self.abandon()
            raise

    async def relay(self, answer: Awaitable[Message]) -> Message:
        try:
            async with self._call._abortable():
                return await answer
        except (AbortedError, asyncio.CancelledError):
            await self.abandon()
            raise

    async def abandon(self) -> None:
        code = "aborted" if self._call.blocking.stopped.is_set() else "cancelled"
        await self._call.fail(code, "The call was given up before its server had answered.")

    async def report(self, answer: Message, run: AsyncRun) -> None:
        call, external = self._call, self._external or embeds_resource(answer)
        result = {k: v for k, v in member(answer, "result").items() if k not in _PLUMBING}
        if "result" not in answer:
            error = member(answer, "error")
            # No error code proves this, since a tool can raise any of them after it has acted.
            no_effect = isinstance(answer, Undelivered)
            await call.fail("protocol_error", error, no_effect=no_effect, external=external)
        elif result.get("isError"):
            await call.fail("tool_error", result, external=external)
        else:
            await call.report(result, external=external)
        if external:
            await run.flush()  # other proxies must see the taint before the model sees the text
