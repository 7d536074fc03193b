"""Sends the feed's spans to a receiver of OTLP over HTTP. The place moves once it has them."""

import gzip
import os
import re
import ssl
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from urllib.parse import unquote

import httpx
import msgspec

from fuseone.follower import protobuf
from fuseone.follower.feed import Page, Step
from fuseone.follower.place import Bookmark, Place
from fuseone.follower.retrying import FollowerError, Retrying, answer_of, raise_if_outage
from fuseone.follower.spans import Tracer

BATCH_SPANS = 2048
TIMEOUT_S = 30

_PEER = "The receiver"
_VERSION = version("fuseone")
_read_step = msgspec.json.Decoder(Step).decode


def export(pages: Iterable[Page], bookmark: Bookmark, tracer: Tracer, to: "Receiver") -> None:
    for page in pages:
        spans = tracer.spans(map(_read_step, page.steps))
        for start in range(0, len(spans), BATCH_SPANS):
            to.send(spans[start : start + BATCH_SPANS])
        bookmark.move(Place(page.next))


@dataclass(frozen=True)
class Receiver:
    http: httpx.Client
    url: str  # may hold a secret, so it is in no message
    resource: dict[str, str]
    retrying: Retrying

    def send(self, spans: Sequence[bytes]) -> None:
        body = protobuf.export_request(self.resource, _VERSION, spans)
        if "content-encoding" in self.http.headers:
            body = gzip.compress(body, compresslevel=1)
        response = self.retrying.until_answered(lambda: self._post(body))
        if response.status_code == 413 and len(spans) > 1:
            self.send(spans[: len(spans) // 2])
            self.send(spans[len(spans) // 2 :])
            return
        if not response.is_success:
            raise FollowerError(
                f"{_PEER} answered HTTP {response.status_code}. Check its address and "
                "OTEL_EXPORTER_OTLP_HEADERS, then run again: the spans are still to be sent."
            )
        count, why = protobuf.rejected(response.content)
        if count:  # OTLP forbids sending them again, and does not say which they were
            self.retrying.warn(f"{_PEER} discarded {count} of {len(spans)} spans: {why[:500]}")

    def _post(self, body: bytes) -> httpx.Response:
        response = answer_of(_PEER, lambda: self.http.post(self.url, content=body))
        raise_if_outage(_PEER, response)
        return response


def configured_receiver(endpoint: str | None, retrying: Retrying) -> Receiver:
    """By OpenTelemetry's own variables. The caller closes its `http`."""
    if _setting("PROTOCOL").lower() not in ("", "http/protobuf"):
        raise FollowerError("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, or unset.")
    url = _url(endpoint)
    resource = {"service.name": "fuseone", **_pairs("OTEL_RESOURCE_ATTRIBUTES")}
    resource["service.name"] = _variable("OTEL_SERVICE_NAME") or resource["service.name"]
    try:
        trusted = ssl.create_default_context(cafile=_setting("CERTIFICATE") or None)
        if certificate := _setting("CLIENT_CERTIFICATE"):
            trusted.load_cert_chain(certificate, _setting("CLIENT_KEY") or None)
    except OSError as error:
        raise FollowerError(f"A certificate for the receiver cannot be read: {error}.") from None
    http = httpx.Client(headers=_headers(), timeout=TIMEOUT_S, verify=trusted)
    return Receiver(http, url, resource, retrying)


def _url(endpoint: str | None) -> str:
    whole = "" if endpoint else _variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    text = whole or (endpoint or _variable("OTEL_EXPORTER_OTLP_ENDPOINT")).strip()
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise FollowerError(
            "Give --endpoint, or OTEL_EXPORTER_OTLP_ENDPOINT, a URL such as http://collector:4318."
        )
    base = url.path.rstrip("/").removesuffix("/v1/traces")
    return whole or str(url.copy_with(path=f"{base}/v1/traces"))


def _headers() -> dict[str, str]:
    given = _pairs("OTEL_EXPORTER_OTLP_TRACES_HEADERS") or _pairs("OTEL_EXPORTER_OTLP_HEADERS")
    if not all(re.fullmatch(r"[\w.-]+:[ -~]*", f"{n}:{v}", re.ASCII) for n, v in given.items()):
        raise FollowerError("OTEL_EXPORTER_OTLP_HEADERS holds a character that no header can.")
    compression = _setting("COMPRESSION").lower()
    if compression not in ("", "none", "gzip"):
        raise FollowerError("OTEL_EXPORTER_OTLP_COMPRESSION must be gzip or none.")
    encoding = {"content-encoding": "gzip"} if compression == "gzip" else {}
    return given | encoding | {"content-type": "application/x-protobuf"}


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _setting(name: str) -> str:
    return _variable(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _variable(f"OTEL_EXPORTER_OTLP_{name}")


def _pairs(variable: str) -> dict[str, str]:
    items = [item.partition("=") for item in _variable(variable).split(",") if item.strip()]
    if not all(name.strip() and equals for name, equals, _ in items):
        raise FollowerError(f"{variable} must look like name=value,name=value.")
    return {name.strip(): unquote(value).strip() for name, _, value in items}
