"""The governed model proxy, for loops that run outside: in a browser, or in an engine."""

from agent_server.proxy.model_proxy import ModelProxy, RunProxy

__all__ = ["ModelProxy", "RunProxy"]
