"""Tools that Backstay brings. An operation lists them by key, and they run like any other.

Each is a function of `Module("system")` in a file of this folder, which is imported only by a
project that uses it. It needs no permission beyond its operation's, reaches the memory service
through `link_of(context)`, and may return a whole `ToolResult`.
"""

from importlib import import_module

from backstay.sdk.declarations import DeclaredTool

# The file that declares each, by its key.
BUILT_IN_TOOLS: dict[str, str] = {
    "system.search_knowledge": "backstay.shared.built_in.knowledge",
    "system.save_memory": "backstay.shared.built_in.memories",
    "system.search_memories": "backstay.shared.built_in.memories",
    "system.run_code": "backstay.shared.built_in.code",
    "system.activate_skill": "backstay.shared.built_in.skills",
    "system.read_skill_file": "backstay.shared.built_in.skills",
    "system.run_skill_script": "backstay.shared.built_in.skills",
}


def declaration_of(key: str) -> DeclaredTool:
    tools: list[DeclaredTool] = import_module(BUILT_IN_TOOLS[key]).system.declared.tools
    return next(tool for tool in tools if key.endswith(f".{tool.function.__name__}"))
