"""The table classes say what the migrations made."""

import psycopg
from sqlalchemy.dialects import postgresql
from sqlmodel import SQLModel

import fuseone.store.tables  # noqa: F401

COLUMNS = """
    SELECT relname, attname, format_type(atttypid, NULL), NOT attnotnull,
        EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary
            AND attnum = ANY(indkey))
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE relnamespace = current_schema()::regnamespace AND relkind IN ('r', 'p')
        AND attnum > 0 AND NOT attisdropped AND relname <> 'alembic_version'
"""


def declared():
    for table in SQLModel.metadata.tables.values():
        for column in table.columns:
            kind = column.type.compile(postgresql.dialect()).lower().replace("varchar", "text")
            yield table.name, column.name, kind, column.nullable, column.primary_key


def test_every_column_has_its_type_its_nullability_and_its_place_in_the_key(new_database):
    with psycopg.connect(new_database()) as connection:
        assert set(declared()) == set(connection.execute(COLUMNS))


def test_no_field_has_a_default_that_a_statement_would_write_as_null():
    tables = SQLModel.metadata.tables.values()
    assert [str(column) for table in tables for column in table.columns if column.default] == []
