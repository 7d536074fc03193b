"""Forwarding a request to its provider: which headers go each way, and whose key is used."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from fuseone.client.permits import PROVIDER_CODES
from fuseone.gateway.documents import MAX_BYTES
from fuseone.gateway.problems import UNAUTHENTICATED, GatewayError, ProviderError
from fuseone.gateway.settings import Settings

TOKEN_PREFIX = "fo_"
SILENCE_S = 3600  # a turn's own deadline, which the policy sets, usually comes first

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
# They describe one connection, or bytes that the gateway writes anew.
_NOT_PASSED = frozenset(
    "accept-encoding alt-svc connection content-encoding content-length date expect host"  # noqa: SIM905
    " keep-alive proxy-authenticate proxy-authorization server set-cookie te trailer"
    " transfer-encoding upgrade".split()
)
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=15, sock_read=SILENCE_S)


def passed_on(headers: Mapping[str, str]) -> CIMultiDict[str]:
    return CIMultiDict(
        (name, value)
        for name, value in headers.items()
        if (lower := name.lower()) not in _NOT_PASSED and not lower.startswith("fuseone-")
    )


class Upstream:
    """One client's way to one provider. `token` is what the client's turns are asked for with."""

    def __init__(
        self, session: aiohttp.ClientSession, settings: Settings, api: str, request: web.BaseRequest
    ) -> None:
        self._session, self.provider = session, settings.providers[api]
        self._method, self._query = request.method, request.rel_url.raw_query_string
        self._headers = passed_on(request.headers)
        self._headers["accept-encoding"] = (
            "identity"  # a compressor would hold a stream's text back
        )
        self._headers.setdefault("content-type", "application/json")
        self._keys = [
            value.split()[-1]
            for name in _KEY_HEADERS
            for value in self._headers.getall(name, ())
            if value.strip()
        ]
        tokens = [key for key in self._keys if key.startswith(TOKEN_PREFIX) and key.isascii()]
        if settings.token and tokens:
            raise _wrong_key("this gateway passes the API key on, so give it the provider's key.")
        if not (settings.token or tokens):
            raise _wrong_key(
                "this gateway holds the provider's key. Use your FuseOne token as one."
            )
        self.token = settings.token or tokens[0]
        if not settings.token:
            self._use_held_key(api)
        self.response_headers: CIMultiDict[str] = CIMultiDict()

    def _use_held_key(self, api: str) -> None:
        if not (key := self.provider.key):
            raise _wrong_key(f"this gateway was started without {api.upper()}_API_KEY.")
        azure = "api-key" in self._headers
        for name in _KEY_HEADERS:
            self._headers.popall(name, None)
        if api == "anthropic" or azure:
            self._headers["api-key" if azure else "x-api-key"] = key
        else:
            self._headers["authorization"] = f"Bearer {key}"
        self._keys.append(key)

    def without_keys(self, text: bytes) -> bytes:
        """Providers quote a key that they reject. A short one is a placeholder."""
        for key in self._keys:
            if len(key) >= 8:
                text = text.replace(key.encode(errors="replace"), b"[key]")
        return text

    @asynccontextmanager
    async def send(self, path: str, body: bytes) -> AsyncIterator[aiohttp.ClientResponse]:
        """Raises ProviderError for anything but a success, also while the block reads it."""
        url = URL(f"{self.provider.url}{path}{'?' * bool(self._query)}{self._query}", encoded=True)
        try:
            async with self._session.request(
                self._method,
                url,
                data=body or None,
                headers=self._headers,
                timeout=_TIMEOUT,
                allow_redirects=False,
                proxy=self.provider.proxy,
            ) as response:
                self._headers.popall("idempotency-key", None)  # a further turn is another request
                self.response_headers = passed_on(response.headers)
                if response.status >= 300:
                    raise _refusal(response.status, await read_whole(response))
                yield response
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise ProviderError("unreachable", billed=False) from None
        except aiohttp.SocketTimeoutError:
            raise ProviderError("timeout", billed=True) from None
        except aiohttp.ClientError:
            raise ProviderError("connection_lost", billed=True) from None


def _wrong_key(message: str) -> GatewayError:
    return GatewayError(UNAUTHENTICATED, "invalid_api_key", message)


def _refusal(status: int, body: bytes) -> ProviderError:
    if status < 400:  # a client that followed a redirect would leave the gateway behind
        return ProviderError("redirected", billed=False)
    code = PROVIDER_CODES.get(status, f"http_{status}")
    return ProviderError(code, billed=code == "timeout", status=status, body=body)


async def read_whole(response: aiohttp.ClientResponse) -> bytes:
    whole = bytearray()
    while chunk := await response.content.readany():
        whole += chunk
        if len(whole) > MAX_BYTES:
            raise ProviderError("answer_too_large", billed=True)
    return bytes(whole)
