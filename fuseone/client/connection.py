"""HTTP to one Gate: a deadline on every request, retries where they are safe, and no guessing."""

import json
import os
import re
import time
from typing import Any

from fuseone.client.answers import Body
from fuseone.client.errors import FuseOneError, GateUnavailableError, RequestError
from fuseone.client.link import Address, Link, Response
from fuseone.client.local import DEFAULT_URL as DEFAULT_URL
from fuseone.client.local import gate_url

TOO_LARGE = 413
MAX_WAIT_S = 20  # a long poll stays under the idle limits of common load balancers
PAUSES_S = (0.0, 0.1, 0.3, 0.8)
_KEEP_IDLE = 16
_RETRIED = (429, 502, 503, 504)
_UNRESERVED = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._~:-"
_URL = r"(?i:http(s?))://(([^/?#:\[\]]+|\[[^/\]]+\])(?::([0-9]{0,5}))?)(/[^?#]*)?(?:[?#].*)?"
TRACEPARENT = "[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}"
RUN_ID = "[A-Za-z0-9][A-Za-z0-9._:-]{0,127}"
_encode = json.JSONEncoder(separators=(",", ":")).encode


class _TransientError(Exception):
    def __init__(self, cause: str, *, arrived: bool, retry_after_s: float = 0) -> None:
        super().__init__(cause)
        self.arrived, self.retry_after_s = arrived, retry_after_s


def route(*parts: str) -> str:
    return "/v1/" + "/".join(map(_quoted, parts))


def _quoted(part: str) -> str:
    if not part.strip(_UNRESERVED):
        return part
    from urllib.parse import quote  # slow to import, and the hook's ids never need it

    return quote(part, safe=":")


def fresh_id() -> str:
    return os.urandom(12).hex()


class Connection:
    """Safe to share between threads, and across a fork."""

    def __init__(self, url: str | None, token: str | None, timeout_s: float) -> None:
        self.url = gate_url(url)
        self.timeout_s = timeout_s
        self._token = _checked(os.environ.get("FUSEONE_TOKEN", "") if token is None else token)
        self._address, self._authority, self._prefix = url_parts(self.url)
        self.takes_batches = True  # until the Gate says that it has no such route
        self._idle: list[tuple[int, Link]] = []

    def spelled_out(self, target: str) -> list[object]:
        """Whether it is secure, the host, the port, the Host header and the path."""
        return [*self._address, self._authority, self._prefix + target]

    def close(self) -> None:
        while link := self._kept():
            link.close()

    def get(self, target: str, *, wait_s: int = 0) -> Body:
        query = f"?wait={wait_s}" if wait_s else ""
        return self._retry(self._request("GET", target + query), self.timeout_s + wait_s, True)

    def post(
        self,
        target: str,
        body: Body,
        *,
        repeatable: bool = True,
        traceparent: str | None = None,
        max_bytes: int | None = None,
    ) -> Body:
        """A request that is not `repeatable` is sent again only if it cannot have arrived."""
        content = _encode(body).encode()
        if max_bytes and len(content) > max_bytes:
            raise _too_large()
        request = self._request("POST", target, content, traceparent)
        return self._retry(request, self.timeout_s, repeatable)

    def _request(
        self, method: str, target: str, content: bytes = b"", traceparent: str | None = None
    ) -> bytes:
        traced = traceparent and re.fullmatch(TRACEPARENT, traceparent)
        trace = f"traceparent: {traceparent}\r\n" if traced else ""
        return (
            f"{method} {self._prefix}{target} HTTP/1.1\r\nHost: {self._authority}\r\n"
            f"Authorization: Bearer {self._token}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(content)}\r\n{trace}\r\n"
        ).encode() + content

    def _retry(self, request: bytes, timeout_s: float, repeatable: bool) -> Body:
        deadline = time.monotonic() + timeout_s
        pauses = iter(PAUSES_S)
        while True:
            try:
                return self._exchange(request, deadline, reuse=repeatable)
            except _TransientError as failure:
                pause = max(next(pauses, timeout_s), failure.retry_after_s)
                if time.monotonic() + pause >= deadline or (failure.arrived and not repeatable):
                    raise GateUnavailableError(f"the Gate at {self.url} {failure}") from None
                self.close()  # whatever broke one kept connection has broken the others
                time.sleep(pause)

    def _exchange(self, request: bytes, deadline: float, *, reuse: bool) -> Body:
        link = (self._kept() if reuse else None) or self._connect(deadline)
        try:
            response = link.exchange(request, deadline)
        except OSError as error:
            link.close()
            slow = isinstance(error, TimeoutError)
            cause = "did not answer in time" if slow else f"gave no answer ({error})"
            raise _TransientError(cause, arrived=True) from None
        if response.reusable and len(self._idle) < _KEEP_IDLE:
            self._idle.append((os.getpid(), link))
        else:
            link.close()
        return self._understand(response)

    def _kept(self) -> Link | None:
        try:
            process, link = self._idle.pop()
        except IndexError:
            return None
        return link if process == os.getpid() else None

    def _connect(self, deadline: float) -> Link:
        try:
            return Link(self._address, deadline)
        except ValueError as error:  # a bad name or certificate, which no retry would mend
            raise GateUnavailableError(f"the Gate at {self.url} is unusable ({error})") from None
        except OSError as error:
            raise _TransientError(f"cannot be reached ({error})", arrived=False) from None

    def _understand(self, response: Response) -> Body:
        status, body = response.status, _object(response.body)
        if status in (200, 201) and body is not None:
            return body
        code, detail = (body or {}).get("code"), (body or {}).get("detail")
        cause = f"answered HTTP {status}" + (f": {detail}" if isinstance(detail, str) else "")
        if status in _RETRIED:
            after = response.headers.get(b"retry-after", b"")
            after_s = float(after) if after.isdigit() else 0
            raise _TransientError(cause, arrived=status != 429, retry_after_s=after_s)
        if 400 <= status < 500 and isinstance(code, str):
            raise RequestError(status, code, str(detail or code))
        if status == TOO_LARGE:  # a load balancer's own limit, whose page is not a problem document
            raise _too_large()
        what = " with something other than JSON" if body is None else ""
        raise GateUnavailableError(f"the Gate at {self.url} {cause}{what}")


def _too_large() -> RequestError:
    return RequestError(TOO_LARGE, "too_large", "The request is too large.")


def _object(answer: bytearray) -> Body | None:
    try:
        body: Any = json.loads(answer)
    except (ValueError, RecursionError):
        return None
    return body if isinstance(body, dict) else None


def _checked(token: str) -> str:
    token = token.strip()
    if not token:
        raise FuseOneError("no token: set FUSEONE_TOKEN to what `fuseone token create` printed")
    if not re.fullmatch("[!-~]+", token):
        raise FuseOneError("the token holds a space or a character that no token has")
    return token


def url_parts(url: str) -> tuple[Address, str, str]:
    """Where to connect, the Host header, and what goes before each path."""
    plain = re.fullmatch("[!-~]+", url) and "@" not in url
    if plain and (parts := re.fullmatch(_URL, url)) and int(parts[4] or 0) < 2**16:
        secure, host = bool(parts[1]), parts[3].strip("[]").lower()
        port = int(parts[4] or 0) or (443 if secure else 80)
        return Address(secure, host, port), parts[2], parts[5] or ""
    raise FuseOneError(f"FUSEONE_URL must look like {DEFAULT_URL}: ASCII, with no user or password")
