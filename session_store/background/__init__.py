"""Schedules and webhooks, as the store keeps them."""
