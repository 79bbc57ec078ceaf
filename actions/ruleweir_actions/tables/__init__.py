"""What Delta Lake and Iceberg tables share. A format implements `format.TableFormat`."""
