"""Finds an engine's program. Listing, admitting and launching all ask here."""

import asyncio
import os

from backstay.errors import BackstayError, Code
from backstay.shared.engines import ENGINES, Registered
from backstay.shared.sandbox import why_unavailable
from backstay.shared.sandbox.programs import Program, find_program


class Installed:
    def __init__(self, search_path: str | None) -> None:
        self._search_path = search_path or os.environ.get("PATH", os.defpath)
        self._has_sandbox = False

    async def require(self, engine: str) -> None:
        await self.find(ENGINES[engine])

    async def find(self, engine: Registered) -> Program | None:
        """None if it needs none. Raises ENGINE_UNAVAILABLE."""
        if engine.command is None:
            return None
        program = await asyncio.to_thread(self._resolve, engine.name, engine.command)
        if not self._has_sandbox:
            if why := await why_unavailable():
                raise BackstayError(Code.ENGINE_UNAVAILABLE, why)
            self._has_sandbox = True
        return program

    def _resolve(self, engine: str, command: str) -> Program:
        try:
            return find_program(command, self._search_path)
        except FileNotFoundError as error:
            message = (
                f"The engine {engine} is not installed: the agent server finds no "
                f"`{error.filename}`. Install it, or add its folder to BACKSTAY_ENGINE_PATH."
            )
            raise BackstayError(Code.ENGINE_UNAVAILABLE, message) from None
