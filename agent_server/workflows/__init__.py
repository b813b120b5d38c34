"""Runs workflows: the default driver, and the executors of nodes that any driver can call."""
