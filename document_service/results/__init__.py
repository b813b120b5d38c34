"""Writes what has been read, a page at a time."""
