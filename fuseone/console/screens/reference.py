"""The API's OpenAPI document, as a page to read."""

from typing import Any

from litestar import Response

from fuseone.api.openapi import document
from fuseone.console.handlers import screen
from fuseone.console.visit import Visit


@screen("/reference")
async def reference(visit: Visit) -> Response[str]:
    areas: dict[str, list[Any]] = {"runs": [], "calls": [], "approvals": []}  # the loop comes first
    for route, operations in document()["paths"].items():
        for method, operation in operations.items():
            areas.setdefault(operation["tags"][0], []).append((method, route, operation))
    url = visit.service.settings.public_url
    agent = next(filter(visit.who.sees, visit.service.ledger.latest.agents), "AGENT")
    return visit.page("reference.html", document=document(), areas=areas, url=url, agent=agent)


@screen("/reference/openapi.json")
async def reference_document(visit: Visit) -> Response[Any]:
    """The API's own copy takes a token, which a browser does not send."""
    return Response(document())


HANDLERS = [reference, reference_document]
