"""External engines: agents with a loop of their own, run in a sandbox for a governed run."""
