"""The tool with which a model runs code that it has written."""

from typing import Literal

from backstay.internal.store.v1.log_pb2 import ToolResult
from backstay.sdk import Module, ToolContext
from backstay.shared.built_in.workspace import CALL_SECONDS, PROGRAM, run_in_workspace
from backstay.shared.release import SYSTEM_MODULE
from backstay.shared.sandbox import PYTHON

system = Module(SYSTEM_MODULE)

_LANGUAGES = {"python": (str(PYTHON), "main.py"), "shell": ("bash", "main.sh")}


@system.query(timeout_seconds=CALL_SECONDS)
async def run_code(
    context: ToolContext,
    code: str,
    language: Literal["python", "shell"] = "python",
    files: dict[str, str] | None = None,
) -> ToolResult:
    """Run a program in a sandbox with no network, and get what it prints.

    Variables do not last between calls. Files in the working directory last for this turn, and
    the user gets each as an artifact. Keep other files in /tmp.

    Args:
        code: The whole program.
        language: Python has numpy and Pillow.
        files: Artifacts to put in the working directory first: each one's id, by its file name.
    """
    interpreter, name = _LANGUAGES[language]
    command = [interpreter, f"{PROGRAM}/{name}"]
    return await run_in_workspace(context, command, {name: code.encode()}, files or {})
