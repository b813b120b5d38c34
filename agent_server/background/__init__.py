"""What the agent server does unasked: it fires schedules, and delivers to webhooks."""
