"""pi and its fork. Neither asks in a way that can be answered, so an extension does."""

from typing import Any

from agent_server.engines.profiles.launch import HOME, SERVER, TOOL_SECONDS, URL, Launch, Rpc, Site

# The engine refuses the flag, and so does not start, unless this has been loaded.
_GATE = f"""
export default function (pi) {{
  pi.registerFlag("gated", {{ type: "boolean" }});
  pi.on("tool_call", async ({{ toolName, input }}, context) => {{
    if (/^(read|grep|find|glob|ls|mcp__{SERVER}_.*)$/.test(toolName)) return;
    if (await context.ui.confirm(toolName, JSON.stringify([toolName, input]))) return;
    return {{ block: true, reason: "This call was not allowed." }};
  }});
}}
"""
_ARGUMENTS = ("--mode", "rpc", "--no-session", "--extension", f"{HOME}/gate.js", "--gated")


def pi(site: Site) -> Launch:
    server = {"exposure": "direct", "timeout": TOOL_SECONDS, **site.mcp_server}
    return Launch(
        [*_ARGUMENTS, "--provider", SERVER, "--model", site.model],
        {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"},
        {
            "gate.js": _GATE,
            ".pi/agent/models.json": _models(site),
            ".pi/agent/mcp.json": {"mcpServers": {SERVER: server}},
        },
        Rpc(last_event="agent_settled"),
    )


def omp(site: Site) -> Launch:
    server = {"type": "http", "timeout": TOOL_SECONDS * 1000, **site.mcp_server}
    settings = {
        "tools": {"xdev": False},
        "startup": {"checkUpdate": False},
        "marketplace": {"autoUpdate": "off"},
        "dev": {"autoqa": False},
        "disabledProviders": ["ollama", "llama.cpp", "lm-studio"],
    }
    return Launch(
        [
            *_ARGUMENTS,
            "--no-lsp",
            "--tools",
            "read,bash,edit,write,glob,grep",
            "--model",
            f"{SERVER}/{site.model}",
        ],
        {},
        {
            "gate.js": _GATE,
            ".omp/agent/config.yml": settings,
            ".omp/agent/models.yml": _models(site),
            ".omp/agent/mcp.json": {"mcpServers": {SERVER: server}},
        },
        Rpc(last_event="agent_end"),
    )


def _models(site: Site) -> dict[str, Any]:
    provider = {
        "baseUrl": f"{URL}/v1",
        "api": "openai-completions",
        "apiKey": site.token,
        "models": [{"id": site.model, "contextWindow": site.context_tokens}],
    }
    return {"providers": {SERVER: provider}}
