"""Templates. Everything that they print is escaped, and a misspelt name is an error."""

import asyncio
from functools import cache, partial
from secrets import token_urlsafe
from typing import Any

from blake3 import blake3
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from litestar import MediaType, Response
from litestar.types import Receive, Scope, Send

from fuseone import shipped
from fuseone.console import formats
from fuseone.store.pacing import in_slices

STATIC = shipped.TEMPLATES / "static"


@cache
def _static(name: str) -> str:
    return f"/static/{name}?v={blake3((STATIC / name).read_bytes()).hexdigest(4)}"


_templates = Environment(
    loader=FileSystemLoader(shipped.TEMPLATES),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(formats.FILTERS)
_templates.globals.update(
    new_form_id=token_urlsafe,
    static=_static,
    address=formats.address,
    step_address=formats.step_address,
    who=None,
    notice="",
)


_compiling = asyncio.Lock()
_compiled: set[str] = set()


def render(template: str, status: int = 200, **context: object) -> Response[str]:
    return _Page(template, status, context)


class _Page(Response[str]):
    """Its template is rendered just before it is sent, where that can yield to the Gate."""

    def __init__(self, template: str, status: int, context: dict[str, object]) -> None:
        super().__init__("", status_code=status, media_type=MediaType.HTML)
        self._template, self._context = template, context

    def to_asgi_response(self, *arguments: Any, **options: Any) -> Any:
        once_rendered = partial(super().to_asgi_response, *arguments, **options)

        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            self.content = await _render_in_slices(self._template, self._context)
            await once_rendered()(scope, receive, send)

        return respond


async def _render_in_slices(name: str, context: dict[str, object]) -> str:
    """Pages share the Gate's thread, so they are rendered in short slices.

    A slice can end only outside macros, so a long loop belongs in a block or an included file.
    """
    if name not in _compiled:  # compiling it, and all that it imports, cannot be sliced
        async with _compiling:
            if name not in _compiled:
                page = await asyncio.to_thread(_render_whole, name, context)
                _compiled.add(name)
                return page
    return "".join(await in_slices(_templates.get_template(name).generate(context)))


def _render_whole(name: str, context: dict[str, object]) -> str:
    return _templates.get_template(name).render(context)
