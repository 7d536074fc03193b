"""Running a statement that was built from the table classes.

SQLAlchemy only writes the SQL. It runs on our own connections, with no session, so it joins the
transaction of a `UnitOfWork` that has one, and works through a pooler.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeVar

from psycopg.rows import TupleRow
from psycopg.types.json import Jsonb
from sqlalchemy import (
    ARRAY,
    ClauseElement,
    ColumnElement,
    TableValuedAlias,
    any_,
    column,
    func,
    inspect,
    literal,
)
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.dialects.postgresql.psycopg import dialect
from sqlmodel import SQLModel, col, select
from sqlmodel.sql.expression import Select, SelectOfScalar

from fuseone.store.database import Source

T = TypeVar("T")
Row = TypeVar("Row", bound=SQLModel)

_DIALECT = dialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]


class Prepared(NamedTuple):
    sql: Any
    values: dict[str, Any]


def prepare(statement: ClauseElement) -> Prepared:
    """Writing the SQL takes about a millisecond, so do it once for a statement that is polled."""
    compiled: Any = statement.compile(dialect=_DIALECT, compile_kwargs={"render_postcompile": True})
    values = {name: Jsonb(v) if isinstance(v, dict) else v for name, v in compiled.params.items()}
    return Prepared(compiled.string, values)


async def execute(source: Source, statement: ClauseElement | Prepared) -> list[TupleRow]:
    return await source.fetch(
        *(statement if isinstance(statement, Prepared) else prepare(statement))
    )


async def rows(source: Source, row: Callable[..., T], statement: ClauseElement) -> list[T]:
    """Each result made into a `row`, which takes the columns in order."""
    return [row(*columns) for columns in await execute(source, statement)]


def instance(table: type[Row], columns: Sequence[Any]) -> Row:
    return table(**dict(zip(table.model_fields, columns, strict=True)))


async def every(source: Source, statement: SelectOfScalar[T]) -> list[T]:
    """The instances of the one table that is selected, or the values of the one column."""
    found, kind = await execute(source, statement), statement.column_descriptions[0]["expr"]
    return [instance(kind, each) if isinstance(kind, type) else each[0] for each in found]


async def first(source: Source, statement: SelectOfScalar[T]) -> T | None:
    return next(iter(await every(source, statement.limit(1))), None)


async def get(source: Source, table: type[Row], *key: object) -> Row | None:
    """By primary key."""
    matches = [each == part for each, part in zip(inspect(table).primary_key, key, strict=True)]
    return await first(source, select(table).where(*matches))


async def add(source: Source, row: SQLModel) -> None:
    await execute(source, insert(type(row)).values(row.model_dump()))


async def put(source: Source, table: type[SQLModel], **values: object) -> None:
    """Adds a row, or replaces the one with its key. A value may be an SQL expression."""
    key = inspect(table).primary_key
    await execute(
        source, insert(table).values(values).on_conflict_do_update(None, key, set_=values)
    )


def among(field: T, values: Iterable[T]) -> ColumnElement[bool]:
    """As `in_`, but with one parameter, so the list can be of any length."""
    return col(field) == any_(literal(list(values), ARRAY(col(field).type)))  # type: ignore[attr-defined]


def pick(*columns: Any) -> Select[Any]:
    """As `select`, for any number of columns. `rows` gives them their type."""
    return Select(*columns)


def ago(seconds: float) -> ColumnElement[datetime]:
    """By the database's clock, which all replicas share."""
    return func.now() - timedelta(seconds=seconds)


def unnest(name: str, rows: Sequence[Sequence[Any]], *like: Any) -> TableValuedAlias:
    """Rows of ours as a table, whose columns have the names and types of those in `like`."""
    lists = [literal([row[n] for row in rows], ARRAY(each.type)) for n, each in enumerate(like)]
    named = [column(each.key, each.type) for each in like]
    return func.unnest(*lists).table_valued(*named, name=name).render_derived()
