"""The calls behind a decision's count of a limit."""

from litestar import Response

from fuseone.console.handlers import screen
from fuseone.console.visit import Visit
from fuseone.service.reports.counts import MOST_CALLS, read_count


@screen("/runs/{id:str}/steps/{seq:int}/count")
async def count_page(visit: Visit, id: str, seq: int) -> Response[str]:
    counted = await read_count(visit.service, visit.who, id, seq, visit.query("limit"))
    return visit.page("runs/count.html", id=id, seq=seq, counted=counted, most=MOST_CALLS)


HANDLERS = [count_page]
