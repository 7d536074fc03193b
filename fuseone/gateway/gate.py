"""Asynchronous HTTP to the Gate. Every request that the gateway makes can safely be sent again."""

import asyncio
import logging
import re

from fuseone.client.connection import PAUSES_S, TRACEPARENT
from fuseone.gateway import problems
from fuseone.gateway.documents import Document, decode, encode
from fuseone.gateway.links import Links
from fuseone.gateway.problems import GatewayError

log = logging.getLogger("fuseone.gateway")

TIMEOUT_S = 15
LONG_POLL_S = 20
_PASSED_ON = (problems.UNAUTHENTICATED, problems.STOPPED, problems.TOO_LARGE, problems.RATE_LIMITED)


class Gate:
    """The Gate, as one token's holder."""

    def __init__(self, links: Links, token: str, traceparent: str = "") -> None:
        self._links = links
        self._headers = f"Authorization: Bearer {token}\r\nContent-Type: application/json\r\n"
        if re.fullmatch(TRACEPARENT, traceparent):
            self._headers += f"traceparent: {traceparent}\r\n"

    async def get(self, path: str) -> Document:
        return await self._send("GET", path, b"", TIMEOUT_S + LONG_POLL_S)

    async def post(self, path: str, body: Document) -> Document:
        return await self._send("POST", path, encode(body), TIMEOUT_S)

    async def _send(self, method: str, path: str, body: bytes, timeout_s: float) -> Document:
        status, answer = 0, None
        for pause_s in (*PAUSES_S, None):
            try:
                async with asyncio.timeout(timeout_s):
                    response = await self._links.exchange(method, path, self._headers, body)
                status, answer = response.status, decode(bytes(response.body))
            except TimeoutError:
                break
            except (OSError, ValueError):
                status, answer = 0, None
            if isinstance(answer, dict) and status == 200:
                return answer
            if pause_s is None or status not in (0, 429, 502, 503, 504):
                break
            await asyncio.sleep(pause_s)
        raise _problem(status, answer)


def _problem(status: int, answer: object) -> GatewayError:
    if 400 <= status < 500 and isinstance(answer, dict) and "code" in answer:
        status = status if status in _PASSED_ON else problems.BAD_REQUEST
        return GatewayError(status, str(answer["code"]), str(answer.get("detail")))
    log.warning("The Gate gave no answer%s.", f" (HTTP {status})" if status else "")
    message = "the Gate is unavailable, so nothing can run. Send the request again once it is back."
    return GatewayError(problems.GATE_UNAVAILABLE, "gate_unavailable", message)
