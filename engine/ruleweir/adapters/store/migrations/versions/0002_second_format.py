"""The second format, which adds notices."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# Keys are compared byte by byte, whatever the database's language.
_KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "notices",
        *(sa.Column(name, _KEY, primary_key=True) for name in ("rule", "kind", "subject")),
        sa.Column("text", sa.Text, nullable=False),
        *(
            sa.Column(name, sa.BigInteger, nullable=False)
            for name in ("count", "first_at", "last_at")
        ),
        sa.Column("dismissed_count", sa.BigInteger),
    )
