"""One run's way through its rule's actions."""
