"""The console's front door."""

from litestar.response import Redirect

from fuseone.console.handlers import screen
from fuseone.console.navigation import sections_of
from fuseone.console.visit import Visit
from fuseone.gate.errors import ForbiddenError


@screen("/")
async def home(visit: Visit) -> Redirect:
    sections = sections_of(visit.who)
    if not sections:
        raise ForbiddenError("role_required", "None of your roles opens a screen of the console.")
    return Redirect(sections[0].path, status_code=303)


HANDLERS = [home]
