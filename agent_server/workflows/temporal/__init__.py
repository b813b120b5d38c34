"""Temporal as the driver of workflows. It is imported only when one is configured.

Temporal decides what runs and when. The store still decides who may append to a run, and its log
is the truth: whoever gets a run's lease tells Temporal where the log stands, starting the Temporal
workflow if there is none. A run whose holder dies first is claimed again, so nothing needs an
outbox, and either backend can take a run up from the other.
"""
