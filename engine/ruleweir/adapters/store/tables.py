"""What the queries must know of the tables. The migrations define them."""

FORMAT = "0002"
"""The newest migration."""

# SQLite uses a partial index only for a query that spells its condition the same way.
IS_OPEN = "open"
IS_UNUSUAL = "status <> 'COMPLETED' AND status <> 'RUNNING'"
HAS_SPOOL = "gauge <> '{}'"
HAS_PROBLEM = "problem <> ''"
