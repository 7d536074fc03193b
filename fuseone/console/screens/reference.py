"""The API's OpenAPI document, as a page to read."""

from collections import defaultdict
from typing import Any

from litestar import Response

from fuseone.api.openapi import document
from fuseone.console.handlers import screen
from fuseone.console.visit import Visit


@screen("/reference")
async def reference(visit: Visit) -> Response[str]:
    areas = defaultdict(list)
    for route, operations in sorted(document()["paths"].items()):
        for method, operation in operations.items():
            areas[operation["tags"][0]].append((method, route, operation))
    largest_first = dict(sorted(areas.items(), key=lambda area: -len(area[1])))
    return visit.page("reference.html", document=document(), areas=largest_first)


@screen("/reference/openapi.json")
async def reference_document(visit: Visit) -> Response[Any]:
    """The API's own copy takes a token, which a browser does not send."""
    return Response(document())


HANDLERS = [reference, reference_document]
