"""From a form to a typed request, and back to the form, still filled in, if that is refused."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from litestar import Response

from fuseone.console.visit import UnconfirmedError, Visit
from fuseone.gate.errors import InvalidError, ProblemError
from fuseone.gate.patterns import in_words

R = TypeVar("R", bound=msgspec.Struct)
Form = Mapping[str, str]


def filled(kind: type[R], form: Form, **more: object) -> R:
    """Takes the request's own fields from the form. One that is blank was not given."""
    typed = {name: form.get(name, "").strip() for name in kind.__struct_encode_fields__}
    given = {name: value for name, value in (typed | more).items() if value not in ("", None)}
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        problem = in_words(error)
        name = re.findall(r"`(?:\$\.)?(\w+)", problem)[-1]
        cause = problem.partition(" - at `")[0][:200]
        detail = f"`{name}` is not valid: {cause}." if given.get(name) else f"Fill in `{name}`."
        raise InvalidError("invalid_request", detail) from None


def in_labels(detail: str, form: Form) -> str:
    """Names each field that an error speaks of as the screen does. A form carries its labels."""
    labels = dict(parse_qsl(form.get("labels", "")))
    return re.sub(r"`(\w+)`", lambda f: f"“{labels[f[1]]}”" if f[1] in labels else f[0], detail)


async def submit(
    visit: Visit,
    act: Callable[[Form], Awaitable[Response[Any]]],
    page: Callable[..., Awaitable[Response[str]]],
) -> Response[Any]:
    """Where `act` is refused, `page(visit, status, typed=, error=)` shows the form again."""
    try:
        return await act(visit.form)
    except ProblemError as error:
        if error.status in (401, 403) or isinstance(error, UnconfirmedError):
            raise
        detail = in_labels(error.detail, visit.form)
        return await page(visit, error.status, typed=visit.form, error=detail)
