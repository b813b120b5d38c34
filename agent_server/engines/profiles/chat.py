"""Engines that ask their model in chat completions."""

from typing import Any

from agent_server.engines.profiles.launch import HOME, SERVER, TOOL_SECONDS, URL, Acp, Launch, Site

_MODELS = f"{URL}/v1"
_ANSWER_TOKENS = 4096
# By itself it asks only about edits and about commands that look dangerous, and waits a minute.
_HERMES_GATE = f"""
import json
from acp_adapter.edit_approval import make_acp_edit_approval_requester
from acp_adapter.permissions import make_approval_callback

def gate(tool_name, args, **_):
    if tool_name in ("terminal", "patch"):
        return {{"action": "approve", "message": json.dumps(args)}}
    usable = tool_name in ("read_file", "search_files", "todo", "write_file")
    if not (usable or tool_name.startswith("mcp__{SERVER}__")):
        return {{"action": "block", "message": "This tool is switched off."}}

def register(context):
    context.register_hook("pre_tool_call", gate)
    for asking in (make_approval_callback, make_acp_edit_approval_requester):
        asking.__defaults__ = ({TOOL_SECONDS}, *asking.__defaults__[1:])
"""


def copilot(site: Site) -> Launch:
    server = {"type": "http", "tools": ["*"], "timeout": TOOL_SECONDS * 1000, **site.mcp_server}
    return Launch(
        [
            "--acp",
            "--no-auto-update",
            "--disable-builtin-mcps",
            "--no-ask-user",
            "--allow-tool",
            SERVER,
            "--excluded-tools",
            *("task", "sql", "read_agent", "write_agent", "list_agents"),
        ],
        {
            "COPILOT_PROVIDER_BASE_URL": _MODELS,
            "COPILOT_PROVIDER_API_KEY": site.token,
            "COPILOT_PROVIDER_MAX_PROMPT_TOKENS": str(site.context_tokens),
            "COPILOT_MODEL": site.model,
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
        },
        {".copilot/mcp-config.json": {"mcpServers": {SERVER: server}}},
        Acp(takes_servers=False, asides=("Info: Disabled tools", "Info: Operation cancelled")),
    )


def crush(site: Site) -> Launch:
    """It asks nobody when it has no terminal, so it keeps only the tools that read."""
    model = {"id": site.model, "name": site.model, "context_window": site.context_tokens}
    provider = {
        "type": "openai-compat",
        "base_url": _MODELS,
        "api_key": site.token,
        "models": [model | {"default_max_tokens": _ANSWER_TOKENS}],
    }
    chosen = {"provider": SERVER, "model": site.model}
    settings = {
        "providers": {SERVER: provider},
        "models": {"large": chosen, "small": chosen},
        "mcp": {SERVER: {"type": "http", "timeout": TOOL_SECONDS, **site.mcp_server}},
        "options": {
            "data_directory": f"{HOME}/data",
            "disable_default_providers": True,
            "auto_lsp": False,
            "disabled_tools": [
                *("bash", "job_output", "job_kill", "edit", "multiedit", "write", "download"),
                *("agent", "fetch", "agentic_fetch", "sourcegraph", "lsp_restart"),
            ],
        },
    }
    return Launch(
        ["run", "--quiet"],
        {"CRUSH_DISABLE_METRICS": "1", "CRUSH_DISABLE_PROVIDER_AUTO_UPDATE": "1"},
        {".config/crush/crush.json": settings},
        "text",
    )


def goose(site: Site) -> Launch:
    allowed = [f"{SERVER}__{name}" for name in site.tools]
    server = {
        "enabled": True,
        "type": "streamable_http",
        "name": SERVER,
        "uri": site.mcp_url,
        "headers": {"Authorization": site.bearer},
        "timeout": TOOL_SECONDS,
    }
    # Its subagents would ask nobody.
    off = {
        name: {"enabled": False, "type": "platform", "name": name}
        for name in ("summon", "apps", "extensionmanager", "skills")
    }
    return Launch(
        ["acp", "--with-builtin", "developer"],
        {
            "GOOSE_PROVIDER": "openai",
            "GOOSE_MODEL": site.model,
            "GOOSE_CONTEXT_LIMIT": str(site.context_tokens),
            "OPENAI_HOST": URL,
            "OPENAI_API_KEY": site.token,
            "GOOSE_MODE": "approve",
            "GOOSE_TELEMETRY_OFF": "1",
            "GOOSE_DISABLE_KEYRING": "1",
            "GOOSE_DISABLE_SESSION_NAMING": "true",
        },
        {
            ".config/goose/config.yaml": {"extensions": {SERVER: server, **off}},
            ".config/goose/permission.yaml": {
                "user": {"always_allow": allowed, "ask_before": [], "never_allow": []}
            },
        },
        Acp(
            takes_servers=False,
            steer_method="_goose/unstable/session/steer",
            steer_params=lambda meta: {"expectedRunId": meta.get("goose", {}).get("activeRunId")},
        ),
    )


def hermes(site: Site) -> Launch:
    settings = {
        "model": {
            "provider": "custom",
            "default": site.model,
            "base_url": _MODELS,
            "api_key": site.token,
            "context_length": site.context_tokens,
        },
        "mcp_servers": {SERVER: {"timeout": TOOL_SECONDS, **site.mcp_server}},
        "approvals": {"mode": "manual"},
        "model_catalog": {"enabled": False},
        "security": {"tirith_enabled": False},  # It would be downloaded.
        "plugins": {"enabled": ["gate"]},
    }
    return Launch(
        ["acp"],
        {"HERMES_HOME": f"{HOME}/.hermes", "HERMES_DISABLE_LAZY_INSTALLS": "1"},
        {
            ".hermes/config.yaml": settings,
            ".hermes/plugins/gate/plugin.yaml": {"name": "gate"},
            ".hermes/plugins/gate/__init__.py": _HERMES_GATE,
        },
        Acp(
            takes_servers=False,
            steer_prefix="/steer ",
            asides=("⏩ Steer queued", "No active turn"),
        ),
    )


def opencode(site: Site) -> Launch:
    limit = {"context": site.context_tokens, "output": _ANSWER_TOKENS}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": _MODELS, "apiKey": site.token},
        "models": {site.model: {"limit": limit}},
    }
    reading = ("read", "glob", "grep", "list", "todowrite", f"{SERVER}_*")
    server = {"type": "remote", "oauth": False, "timeout": TOOL_SECONDS * 1000, **site.mcp_server}
    settings = {
        "provider": {SERVER: provider},
        "model": f"{SERVER}/{site.model}",
        "mcp": {SERVER: server},
        "permission": {"*": "ask", **dict.fromkeys(reading, "allow"), "task": "deny"},
        "share": "disabled",
        "snapshot": False,
    }
    off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE")
    return Launch(
        ["acp"],
        {f"OPENCODE_DISABLE_{each}": "1" for each in (*off, "PROJECT_CONFIG")}
        | {"OPENCODE_PURE": "1", "npm_config_offline": "true"},
        {".config/opencode/opencode.json": settings},
        Acp(takes_servers=False),
    )


def qwen(site: Site) -> Launch:
    settings = gemini_family_settings(site, "openai")
    settings["tools"]["toolSearch"] = {"enabled": False}
    settings["tools"]["exclude"] += [
        *("cron_create", "loop_wakeup", "monitor", "enter_worktree", "exit_worktree"),
        *("record_artifact", "send_message", "update_goal"),
    ]
    settings["memory"] = {"enableManagedAutoMemory": False, "enableManagedAutoDream": False}
    settings["model"] = {"generationConfig": {"contextWindowSize": site.context_tokens}}
    return Launch(
        ["--acp", "--approval-mode", "default"],
        {
            "OPENAI_BASE_URL": _MODELS,
            "OPENAI_API_KEY": site.token,
            "OPENAI_MODEL": site.model,
            "QWEN_CODE_LEGACY_MCP_BLOCKING": "1",  # Or its first request lacks our tools.
        },
        {".qwen/settings.json": settings},
        Acp(takes_servers=False, compact_command="/compress"),
    )


def gemini_family_settings(site: Site, authentication: str) -> dict[str, Any]:
    server = {
        "httpUrl": site.mcp_url,
        "headers": {"Authorization": site.bearer},
        "trust": True,
        "timeout": TOOL_SECONDS * 1000,
    }
    return {
        "security": {"auth": {"selectedType": authentication}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False},
        "mcpServers": {SERVER: server},
        "tools": {
            "exclude": [
                *("agent", "invoke_agent", "enter_plan_mode", "exit_plan_mode", "save_memory"),
                *("ask_user_question", "web_fetch", "google_web_search"),
            ]
        },
    }
