"""Probes, health, metrics, and the API's own description."""

from typing import Any

from litestar import Response
from msgspec import Struct

from fuseone.api.metrics import CONTENT_TYPE, render_metrics
from fuseone.api.openapi import document
from fuseone.api.route import get
from fuseone.gate.errors import UnavailableError
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.reports import health


class Probe(Struct):
    status: str


async def alive(service: Service, who: None) -> Probe:
    return Probe("alive")


async def ready(service: Service, who: None) -> Probe:
    if service.watcher.draining:
        raise UnavailableError("draining", "This replica is stopping.")
    await service.readiness.require()
    return Probe("ready")


async def get_metrics(service: Service, who: Caller) -> Response[Any]:
    return Response(await render_metrics(service, who), headers={"content-type": CONTENT_TYPE})


async def get_openapi(service: Service, who: Caller) -> object:
    return document()


ROUTES = [
    get("/healthz", alive, "Whether the process answers.", public=True),
    get("/readyz", ready, "Whether it could commit a decision now.", public=True),
    get("/v1/health", health.get_health, "What open runs wait for.", lane="urgent"),
    get(
        "/metrics",
        get_metrics,
        "This replica's metrics, for Prometheus.",
        lane="urgent",
        answer="text/plain",
    ),
    get("/openapi.json", get_openapi, "This document.", answer="application/json"),
]
