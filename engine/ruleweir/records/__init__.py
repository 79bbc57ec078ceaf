"""From the bytes of messages to records, and from records to Arrow."""
