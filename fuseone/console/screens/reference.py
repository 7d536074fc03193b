"""The API's OpenAPI document, as a page to read."""

from collections import defaultdict
from typing import Any

from litestar import Response, get

from fuseone.api.openapi import document
from fuseone.console.visit import Visit


@get("/reference")
async def reference(visit: Visit) -> Response[str]:
    areas = defaultdict(list)
    for route, operations in sorted(document()["paths"].items()):
        for method, operation in operations.items():
            areas[operation["tags"][0]].append((method, route, operation))
    largest_first = dict(sorted(areas.items(), key=lambda area: -len(area[1])))
    return visit.page("reference.html", document=document(), areas=largest_first)


@get("/reference/openapi.json")
async def reference_document(visit: Visit) -> dict[str, Any]:
    """The API's own copy takes a token, which a browser does not send."""
    return document()


HANDLERS = [reference, reference_document]
