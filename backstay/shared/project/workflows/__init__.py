"""Compiles what a project wrote as a `workflow` into a checked graph."""
