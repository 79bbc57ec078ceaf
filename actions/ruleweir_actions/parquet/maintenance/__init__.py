"""Rewriting, compacting and expiring files that are already committed."""
