"""The keys that `dedupe` and `throttle` remember."""
