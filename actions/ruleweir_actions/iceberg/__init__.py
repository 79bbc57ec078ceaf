"""`IcebergAction`: what is particular to Iceberg. The rest is in `tables`."""
