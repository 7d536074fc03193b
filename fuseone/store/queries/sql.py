"""Running a statement that was built from the table classes.

SQLAlchemy only writes the SQL. It runs on our own connections, with no session, so it joins the
transaction of a `UnitOfWork` that has one, and works through a pooler.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

from psycopg.rows import TupleRow
from psycopg.types.json import Jsonb
from sqlalchemy import (
    ARRAY,
    BindParameter,
    ClauseElement,
    ColumnElement,
    TableValuedAlias,
    any_,
    column,
    func,
    inspect,
    type_coerce,
)
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.dialects.postgresql.psycopg import dialect
from sqlalchemy.orm import configure_mappers
from sqlmodel import SQLModel, col, select
from sqlmodel.sql.expression import Select, SelectOfScalar

from fuseone.store.database import Source

T = TypeVar("T")
Row = TypeVar("Row", bound=SQLModel)

MAX_COMPILED = 2000

_compiled: dict[object, Any] = {}
_DIALECT = dialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]


class Parameter(BindParameter[Any]):
    """Stands for a value that is not empty, in a statement that is built once."""

    inherit_cache = True

    def __init__(self, name: str) -> None:
        super().__init__(name, None)

    def __bool__(self) -> bool:
        return True


def render(statement: Any) -> tuple[Any, dict[str, Any]]:
    """Writing SQL is slow, so it is done once for each shape of statement, as an engine does it."""
    shape = statement._generate_cache_key()
    compiled = _compiled.get(shape.key) if shape else None
    if compiled is None:
        compiled = statement.compile(dialect=_DIALECT, cache_key=shape)
        if shape and len(_compiled) < MAX_COMPILED:
            _compiled[shape.key] = compiled
    bound = compiled.construct_params(
        extracted_parameters=shape and shape.bindparams, escape_names=False
    )
    whole = compiled.construct_expanded_state(bound)
    return whole.statement, {
        name: Jsonb(v) if isinstance(v, dict) else v for name, v in whole.parameters.items()
    }


async def execute(source: Source, statement: ClauseElement) -> list[TupleRow]:
    return await source.fetch(*render(statement))


async def rows(source: Source, row: Callable[..., T], statement: ClauseElement) -> list[T]:
    """Each result made into a `row`, which takes the columns in order."""
    return [row(*columns) for columns in await execute(source, statement)]


@cache
def _maker_of(table: type[SQLModel]) -> tuple[Callable[[], Any], list[str]]:
    configure_mappers()
    return inspect(table).class_manager.new_instance, list(table.model_fields)


def instance(table: type[Row], columns: Sequence[Any]) -> Row:
    """Made as a session would make it, which is many times quicker than the constructor."""
    new, fields = _maker_of(table)
    row: Row = new()
    vars(row).update(zip(fields, columns, strict=True))
    return row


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


def upsert(table: type[SQLModel], **values: object) -> ClauseElement:
    """Adds a row, or replaces the one with its key. A value may be an SQL expression."""
    key = inspect(table).primary_key
    return insert(table).values(values).on_conflict_do_update(None, key, set_=values)


async def put(source: Source, table: type[SQLModel], **values: object) -> None:
    await execute(source, upsert(table, **values))


def _array(values: Any, like: Any) -> Any:
    given = values if isinstance(values, Parameter) else list(values)
    return type_coerce(given, ARRAY(like.type))


def among(field: T, values: Iterable[T]) -> ColumnElement[bool]:
    """As `in_`, but with one parameter, so the list can be of any length."""
    return col(field) == any_(_array(values, col(field)))


def pick(*columns: Any) -> Select[Any]:
    """As `select`, for any number of columns. `rows` gives them their type."""
    return Select(*columns)


def ago(seconds: float) -> ColumnElement[datetime]:
    """By the database's clock, which all replicas share."""
    return func.now() - func.make_interval(0, 0, 0, 0, 0, 0, seconds)


def unnest(name: str, rows: Sequence[Sequence[Any]], *like: Any) -> TableValuedAlias:
    """Rows of ours as a table, whose columns have the names and types of those in `like`."""

    def values(n: int) -> Any:
        return Parameter(f"{rows.key}_{n}") if isinstance(rows, Parameter) else [r[n] for r in rows]

    lists = [_array(values(n), each) for n, each in enumerate(like)]
    named = [column(each.key, each.type) for each in like]
    return func.unnest(*lists).table_valued(*named, name=name).render_derived()
