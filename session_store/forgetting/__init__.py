"""Tombstones, the outbox that follows them up, and the uses of sources."""
