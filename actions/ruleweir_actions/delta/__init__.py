"""Delta Lake tables, whose log deltalake keeps."""
