"""Running a statement that was built from the table classes.

SQLAlchemy only writes the SQL. It runs on our own connections, with no session, so it joins the
transaction of a `UnitOfWork` that has one, and works through a pooler.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from psycopg.rows import TupleRow
from psycopg.types.json import Jsonb
from sqlalchemy import ARRAY, ClauseElement, ColumnElement, any_, inspect, literal
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.dialects.postgresql.psycopg import dialect
from sqlmodel import SQLModel, col, select
from sqlmodel.sql.expression import SelectOfScalar

from fuseone.store.database import Source

T = TypeVar("T")
Row = TypeVar("Row", bound=SQLModel)

_DIALECT = dialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]


async def execute(source: Source, statement: ClauseElement) -> list[TupleRow]:
    compiled: Any = statement.compile(dialect=_DIALECT, compile_kwargs={"render_postcompile": True})
    values = {name: Jsonb(v) if isinstance(v, dict) else v for name, v in compiled.params.items()}
    return await source.fetch(compiled.string, values)


async def rows(source: Source, row: Callable[..., T], statement: ClauseElement) -> list[T]:
    """Each result made into a `row`, which takes the columns in order."""
    return [row(*columns) for columns in await execute(source, statement)]


async def every(source: Source, statement: SelectOfScalar[T]) -> list[T]:
    """The instances of the one table that is selected, or the values of the one column."""
    found, kind = await execute(source, statement), statement.column_descriptions[0]["expr"]
    if isinstance(kind, type):
        return [kind(**dict(zip(kind.model_fields, each, strict=True))) for each in found]  # type: ignore[attr-defined]
    return [value for (value,) in found]


async def first(source: Source, statement: SelectOfScalar[T]) -> T | None:
    return next(iter(await every(source, statement.limit(1))), None)


async def get(source: Source, table: type[Row], *key: object) -> Row | None:
    """By primary key."""
    matches = [column == part for column, part in zip(inspect(table).primary_key, key, strict=True)]
    return await first(source, select(table).where(*matches))


async def add(source: Source, row: SQLModel) -> None:
    await execute(source, insert(type(row)).values(row.model_dump()))


def among(column: T, values: Iterable[T]) -> ColumnElement[bool]:
    """As `in_`, but with one parameter, so the list can be of any length."""
    return col(column) == any_(literal(list(values), ARRAY(col(column).type)))  # type: ignore[attr-defined]
