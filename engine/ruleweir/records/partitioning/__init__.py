"""Dividing rows among Hive-style partitions."""
