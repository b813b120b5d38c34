"""Keeps a request that is passed on to the conversation that it carries.

A provider will also browse, run code, call other servers and read what the key's account has
stored. Each of those would be a way out of the sandbox, which nobody was asked about.
"""

from typing import Any

from backstay.errors import BackstayError, Code

_SAMPLING = ("stream", "temperature", "top_p", "tools", "tool_choice")
_SETTINGS = {
    "anthropic_messages": (
        *_SAMPLING,
        *("max_tokens", "top_k", "stop_sequences", "thinking", "metadata", "cache_control"),
        *("output_config", "output_format", "context_management"),
    ),
    "openai_responses": (
        *_SAMPLING,
        *("max_output_tokens", "parallel_tool_calls", "reasoning", "text", "include"),
        *("truncation", "prompt_cache_key", "stream_options"),
    ),
    "gemini": ("tools", "toolConfig", "generationConfig", "safetySettings"),
}
_CONVERSATION = {
    "anthropic_messages": ("system", "messages"),
    "openai_responses": ("instructions", "input"),
    "gemini": ("systemInstruction", "contents"),
}
_RUN_BY_THE_ENGINE = (None, "custom", "function", "namespace", "local_shell", "apply_patch")
# Where a conversation's parts are. The rest, such as a call's arguments, is only text to a model.
_HOLDERS = ("content", "source", "output", "parts", "functionResponse", "function_response")
_REFERENCES = ("url", "file_id", "file_url", "fileData")


def confined(wire: str, request: dict[str, Any]) -> dict[str, Any]:
    """Without the fields that are not known to be harmless, or tools that the provider runs."""
    kept = {
        name: value
        for name, value in request.items()
        if name in _SETTINGS[wire] or name in _CONVERSATION[wire]
    }
    _keep_own_tools(wire, kept)
    parts = [kept.get(name) for name in _CONVERSATION[wire]]
    while parts:
        if isinstance(part := parts.pop(), list):
            parts += part
        elif isinstance(part, dict):
            if _is_reference(wire, part):
                message = "The request names an address or a stored item. Send the content itself."
                raise BackstayError(Code.INVALID_INPUT, message)
            _keep_own_tools(wire, part)
            parts += (part[name] for name in _HOLDERS if name in part)
    return kept


def _is_reference(wire: str, part: dict[str, Any]) -> bool:
    return (
        any(map(part.get, _REFERENCES))
        or (wire == "gemini" and "file_data" in part)  # Elsewhere, that is the content.
        or not str(part.get("image_url") or "data:").startswith("data:")
        or part.get("type") == "item_reference"
        or (wire != "gemini" and "id" in part and not (part.get("type") or part.get("role")))
    )


def _keep_own_tools(wire: str, holder: dict[str, Any]) -> None:
    if (tools := holder.get("tools")) is not None:
        listed = tools if isinstance(tools, list) else []
        holder["tools"] = [it for it in listed if isinstance(it, dict) and _is_own(wire, it)]


def _is_own(wire: str, tool: dict[str, Any]) -> bool:
    if wire == "gemini":
        return tool.keys() == {"functionDeclarations"}
    _keep_own_tools(wire, tool)  # Those of a namespace.
    if tool.get("type") == "tool_search":
        return tool.get("execution") == "client"
    return tool.get("type") in _RUN_BY_THE_ENGINE
