"""What release 1.1 adds to the schema."""

from pathlib import Path

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for part in sorted(Path(__file__).with_name(revision).glob("*.sql")):
        op.get_bind().connection.cursor().execute(part.read_text(encoding="utf-8"))
