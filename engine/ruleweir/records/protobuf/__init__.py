"""Protobuf messages to Arrow, with types from their descriptor."""
