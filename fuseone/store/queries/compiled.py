"""Queries whose SQL is written once, since building a statement costs more than running it.

    @query(Due)
    def due_facts(now_ms: int, limit: int) -> ClauseElement:
        return pick(FactRow.run_id, FactRow.key).where(FactRow.due_ms <= now_ms).limit(limit)

    await due_facts(source, now_ms, 200)

The function is given a `Parameter` in place of each value, so one caller's values cannot end up in
another's statement. It may put a parameter into the statement, but cannot compute with it. It may
test one, since True, None, zero and whatever is empty are given as they are, and each combination
of those has its own statement. A `Viewer` and a named tuple are treated so field by field.
"""

from collections.abc import Callable, Coroutine, Hashable
from datetime import date, timedelta
from functools import lru_cache, partial
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from psycopg.types.json import Jsonb
from sqlalchemy import ClauseElement
from sqlmodel import SQLModel

from fuseone.store.database import Source
from fuseone.store.pacing import in_slices
from fuseone.store.queries.sql import Parameter, instance, render

T = TypeVar("T")
P = ParamSpec("P")

MOST_SHAPES = 256  # of one query

_SINGLE = (str, bytes, int, float, date, timedelta, Jsonb)


class _Viewer(NamedTuple):
    agents: Any
    id: Any
    own_runs: Any


def as_tuple(*columns: Any) -> Any:
    return columns


def query(
    row: Callable[..., T],
) -> Callable[
    [Callable[P, ClauseElement]], Callable[Concatenate[Source, P], Coroutine[Any, Any, list[T]]]
]:
    """`row` is a table's class, or takes the columns of one result in order."""
    table: Any = isinstance(row, type) and issubclass(row, SQLModel) and row
    make = partial(instance, table) if table else lambda columns: row(*columns)

    def decorate(build: Callable[P, ClauseElement]) -> Any:
        @lru_cache(maxsize=MOST_SHAPES)
        def written(*shapes: Any, **named: Any) -> tuple[Any, dict[str, Any]]:
            stand_ins = {name: _stand_in(shape) for name, shape in named.items()}
            return render(build(*map(_stand_in, shapes), **stand_ins))

        async def run(source: Source, *arguments: Any, **named: Any) -> list[Any]:
            values: dict[str, Any] = {}
            sql, constants = written(
                *[_shape(f"p{n}", each, values) for n, each in enumerate(arguments)],
                **{name: _shape(f"p_{name}", each, values) for name, each in named.items()},
            )
            found = await source.fetch(sql, constants | values)
            return found if row is as_tuple else await in_slices(map(make, found))

        run.__doc__ = build.__doc__
        return run

    return decorate


def _shape(name: str, value: Any, values: dict[str, Any]) -> Hashable:
    """A constant, or a parameter's name. The parameter's value is added to `values`."""
    if value is None or value is True or value is False:
        return value
    if isinstance(value, _SINGLE):
        values[name] = value
        return name if value else value
    if hasattr(value, "own_runs"):
        value = _Viewer(value.agents, value.id, value.own_runs)
    if hasattr(value, "_fields"):
        return type(value), *[_shape(f"{name}_{n}", part, values) for n, part in enumerate(value)]
    values[name] = items = list(value)
    if items and isinstance(items[0], tuple):  # rows, which `unnest` takes by column
        values |= {f"{name}_{n}": list(each) for n, each in enumerate(zip(*items, strict=True))}
    return name if items else ()


def _stand_in(shape: Any) -> Any:
    if shape and isinstance(shape, tuple):
        return shape[0](*map(_stand_in, shape[1:]))
    return Parameter(shape) if shape and isinstance(shape, str) else shape
