"""Live conversation: speech in, an agent's session, speech out."""
