"""Asking a route's models within a run: recorded first, with failover, and with its usage."""
