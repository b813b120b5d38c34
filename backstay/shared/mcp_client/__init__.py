"""Calls MCP servers, which are not trusted. Only `servers` and `lines` spare the SDK's import."""
