"""Workflows: the graph, the pure interpreter that walks it, and the values that flow through it."""
