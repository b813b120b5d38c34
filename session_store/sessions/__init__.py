"""Sessions as wholes: their lists, chats, forks and erasure."""
