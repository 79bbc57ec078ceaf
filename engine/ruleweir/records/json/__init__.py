"""JSON bodies to records and to Arrow, with types that are inferred or declared."""
