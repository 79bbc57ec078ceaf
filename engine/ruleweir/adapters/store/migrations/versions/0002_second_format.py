"""The second format, which adds notices."""

import json

import sqlalchemy as sa
from alembic import op

from ruleweir.adapters.store.search import searched_text

revision = "0002"
down_revision = "0001"

# Keys are compared byte by byte, whatever the database's language.
_KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    _add_key_claims()
    _add_rates()
    op.create_index("ix_runs_time", "runs", ["rule", "logical_time", "status"])
    _rewrite_searched_text()
    op.add_column(
        "progress", sa.Column("untaken", sa.BigInteger, nullable=False, server_default="0")
    )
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
    op.create_table(
        "run_logs",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *(sa.Column(name, _KEY, nullable=False) for name in ("run", "rule")),
        sa.Column("size", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("attempt", "text")),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_run_logs_run", "run_logs", ["run", "id"])
    op.create_index("ix_run_logs_rule", "run_logs", ["rule", "id", "size"])
    # A row says that an event of the run `upstream` fired the run `run`.
    op.create_table(
        "run_links", *(sa.Column(name, _KEY, primary_key=True) for name in ("run", "upstream"))
    )
    op.create_index("ix_run_links_upstream", "run_links", ["upstream"])
    # A rule's key stays when it is renamed, so its name, in the form of a key, is a column too.
    op.add_column("rules", sa.Column("name", _KEY, nullable=False, server_default=""))
    op.add_column("rules", sa.Column("renamed", sa.Integer, nullable=False, server_default="0"))
    op.execute("UPDATE rules SET name = key")
    op.create_index("ix_rules_name", "rules", ["name"], unique=True)
    op.create_index("ix_rules_renamed", "rules", ["renamed"])
    for column in ("status", "kind"):
        op.drop_index(f"ix_rules_{column}", "rules")
        op.create_index(f"ix_rules_{column}", "rules", [column, "name"])


def _rewrite_searched_text() -> None:
    connection = op.get_bind()
    records = connection.execute(sa.text("SELECT record FROM rules")).scalars()
    rows = [
        {"key": rule["key"], "words": searched_text(rule["definition"], rule.get("timing", ""))}
        for rule in map(json.loads, records)
    ]
    if rows:
        connection.execute(sa.text("UPDATE rules SET words = :words WHERE key = :key"), rows)


def _add_key_claims() -> None:
    op.add_column(
        "progress", sa.Column("throttled", sa.BigInteger, nullable=False, server_default="0")
    )
    numbers = ("first", "last", "expires_at", "throttled")
    op.create_table(
        "key_claims",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *(sa.Column(name, _KEY, nullable=False) for name in ("rule", "scope", "owner", "run")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in numbers),
        sa.Column("drops", sa.Text, nullable=False),
        sa.Column("keys", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_key_claims_scope", "key_claims", ["rule", "scope", "id"])
    op.create_index("ix_key_claims_owner", "key_claims", ["rule", "scope", "owner", "last"])
    op.create_index("ix_key_claims_expiry", "key_claims", ["expires_at", "rule"])


def _add_rates() -> None:
    numbers = ("since", "until", "received", "lag_ms")
    op.create_table(
        "rates",
        sa.Column("step", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("rule", _KEY, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in numbers),
        sqlite_with_rowid=False,
    )
