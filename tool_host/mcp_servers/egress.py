"""What a run may send to a server, which unlike a module is not trusted with everything."""

from backstay.shared.mcp_client.servers import McpServer
from backstay.shared.routing import why_refused
from backstay.shared.screening import Findings, Screen


def why_withheld(screen: Screen, server: McpServer, arguments_json: bytes) -> str | None:
    """Arguments are never redacted: a command would then do what nobody had asked for."""
    subject = f"The MCP server {server.name}"
    if screen.sensitive and server.relay:
        return f"{subject} is a relay, and the operation is sensitive."
    if screen.sensitive and why_refused(server, sensitive=True):
        return f"{subject} is public, and the operation is sensitive."
    screen.text("earlier_output", arguments_json.decode(), findings := Findings())
    if findings.redactions:
        return f"{subject} may not get these arguments: they hold what the data policy keeps in."
    return None
