"""From Arrow tables to the bytes of a Parquet file."""
