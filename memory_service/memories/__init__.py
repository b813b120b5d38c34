"""Each actor's memories: how they are written, who may read them, and how they are forgotten."""
