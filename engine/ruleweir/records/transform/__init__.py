"""Transforms: a SQL query or a Python function from the records of a run to other rows."""
