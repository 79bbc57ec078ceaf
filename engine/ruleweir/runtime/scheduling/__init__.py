"""Ticks, events and reports in, and events out."""
