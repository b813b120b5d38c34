"""Engines whose model requests are passed on unread."""

import json
from dataclasses import replace

from agent_server.engines.profiles.chat import gemini_family_settings
from agent_server.engines.profiles.launch import HOME, SERVER, TOOL_SECONDS, URL, Acp, Launch, Site

# Without the `_meta`, a message that comes too late starts a turn that nobody hears.
_STEERING = Acp(
    steer_method="_session/steering",
    steer_params=lambda _: {"_meta": {"steering": {"idleBehavior": "promptRequired"}}},
)


def claude(site: Site) -> Launch:
    off = ("AUTOUPDATER", "TELEMETRY", "ERROR_REPORTING")
    tools = ["Bash", "Read", "Edit", "Write", "Glob", "Grep"]
    permissions = {"defaultMode": "default", "allow": [f"mcp__{SERVER}"]}
    return Launch(
        [],
        {
            "ANTHROPIC_BASE_URL": URL,
            "ANTHROPIC_API_KEY": site.token,
            "ANTHROPIC_MODEL": site.model,
            "CLAUDE_CONFIG_DIR": f"{HOME}/.claude",
            "ENABLE_TOOL_SEARCH": "false",
            "MCP_TOOL_TIMEOUT": str(TOOL_SECONDS * 1000),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            **{f"DISABLE_{each}": "1" for each in off},
        },
        {".claude/settings.json": {"permissions": permissions}},
        replace(
            _STEERING,
            mode="default",
            session={"_meta": {"claudeCode": {"options": {"tools": tools}}}},
        ),
    )


def codex(site: Site) -> Launch:
    settings = f"""
        model = {json.dumps(site.model)}
        model_provider = "{SERVER}"
        model_context_window = {site.context_tokens}
        check_for_update_on_startup = false
        web_search = "disabled"
        analytics.enabled = false
        feedback.enabled = false
        features = {{ plugins = false, apps = false, multi_agent = false, goals = false }}

        [model_providers.{SERVER}]
        name = "{SERVER}"
        base_url = "{URL}/v1"
        wire_api = "responses"
        env_key = "ENGINE_TOKEN"

        [mcp_servers.{SERVER}]
        url = "{site.mcp_url}"
        bearer_token_env_var = "ENGINE_TOKEN"
        tool_timeout_sec = {TOOL_SECONDS}
        default_tools_approval_mode = "approve"
        required = true
    """
    return Launch(
        [],
        {
            "CODEX_HOME": f"{HOME}/.codex",
            "INITIAL_AGENT_MODE": "read-only",
            "ENGINE_TOKEN": site.token,
        },
        {".codex/config.toml": settings},
        replace(_STEERING, takes_servers=False),
    )


def cursor(site: Site) -> Launch:
    """From its documentation alone: no copy of it has been tried."""
    settings = {
        "version": 1,
        "permissions": {"allow": [f"Mcp({SERVER}:*)"], "deny": []},
        "network": {"useHttp1ForAgent": True},
    }
    return Launch(
        ["acp"],
        {"CURSOR_API_ENDPOINT": URL, "CURSOR_API_KEY": site.token},
        {".cursor/cli-config.json": settings},
    )


def dsh(site: Site) -> Launch:
    off = ("session-log-deepseek", "plugin-package-inventory-deepseek")
    return Launch(
        ["--profile", "acp", "--patch", f"{HOME}/patch.yml"],
        {
            "DSH_HOME": f"{HOME}/.dsh",
            "DEEPSEEK_BASE_URL": URL,
            "DEEPSEEK_API_KEY": site.token,
            "DSH_PERMISSION_MODE": "read-only",
            "DSH_TELEMETRY_DISABLED": "1",
        },
        {"patch.yml": [{"id": each, "disabled": True} for each in off]},
    )


def gemini(site: Site) -> Launch:
    return Launch(
        ["--acp", "--model", site.model],
        {
            "GOOGLE_GEMINI_BASE_URL": URL,
            "GEMINI_API_KEY": site.token,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        },
        {".gemini/settings.json": gemini_family_settings(site, "gemini-api-key")},
        Acp(takes_servers=False),
    )
