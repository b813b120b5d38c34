"""Other agents, reached over A2A. Each is an operation, whose runs are its tasks."""
