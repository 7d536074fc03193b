"""The feed of all steps."""

from typing import Any

from litestar import Response

from fuseone.api.route import get
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.feed.pages import FeedPage, FeedQuery, read_feed


async def get_feed(service: Service, who: Caller, query: FeedQuery) -> Response[Any]:
    return Response(await read_feed(service, who, query), media_type="application/json")


ROUTES = [
    get(
        "/v1/feed",
        get_feed,
        "Read every step that you may see, once, across all runs.",
        lane="feed",
        answer=FeedPage,
    )
]
