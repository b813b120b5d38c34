"""A2A 1.x over JSON-RPC. A task is a run, and a context is a session."""
