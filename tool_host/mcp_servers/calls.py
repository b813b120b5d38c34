"""One call of a server's tool, from a model's arguments to a result."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from backstay.errors import BackstayError, Code
from backstay.sdk import ToolContext, ToolError
from backstay.sdk.tools import without_retries
from backstay.shared.json_input import parse_json
from backstay.shared.mcp_client.servers import Lost, McpTool, NotSent, Pin, TimedOut
from backstay.shared.schemas import compiled
from tool_host.execution import failed
from tool_host.mcp_servers.connection import Connection

if TYPE_CHECKING:
    from mcp_types import CallToolResult, ContentBlock

_LISTING_SECONDS = 5


@dataclass(frozen=True)
class McpHandler:
    """As a module's `Handler`. `is_repeatable` if no release says that it is not idempotent."""

    tool: McpTool
    connection: Connection
    is_repeatable: bool
    is_async = True

    def bind(self, arguments_json: bytes, context: ToolContext) -> "McpCall":
        try:
            arguments = parse_json(arguments_json, "The arguments")
        except BackstayError as error:
            raise ToolError(error.message) from None
        if mismatch := compiled(self.tool.pin.input_schema).mismatch(arguments):
            raise ToolError(f"Wrong arguments: {mismatch}.")
        return McpCall(self, arguments, without_retries(context.tool_call_id))


@dataclass(frozen=True)
class McpCall:
    handler: McpHandler
    arguments: dict[str, Any]
    key: str

    def arguments_json(self) -> bytes:
        return msgspec.json.encode(self.arguments)

    async def __call__(self) -> Any:
        tool, is_repeatable = self.handler.tool, self.handler.is_repeatable
        subject = f"The MCP server {tool.server.name}"
        try:
            return _value_of(await self._ask(), tool.pin)
        except NotSent as why:
            return failed(Code.TOOL_FAILED, f"{subject} {why}. The call was not sent.")
        except Lost as why:
            code = Code.TOOL_TIMEOUT if isinstance(why, TimedOut) else Code.TOOL_FAILED
            return failed(code if is_repeatable else Code.TOOL_OUTCOME_UNKNOWN, f"{subject} {why}.")

    async def _ask(self) -> "CallToolResult":
        """A call that cannot be repeated is sent only on a session that has just answered."""
        if not self.handler.is_repeatable:
            await self._require_as_pinned(0)
            return await self._send()
        await self._require_as_pinned(_LISTING_SECONDS)
        try:
            return await self._send()
        except TimedOut:
            raise
        except (NotSent, Lost) as first:  # The session may have been dead for some seconds.
            with suppress(NotSent):
                await self._require_as_pinned(0)
                return await self._send()
            raise first

    async def _require_as_pinned(self, max_age: float) -> None:
        tool = self.handler.tool
        if (await self.handler.connection.listed(max_age)).get(tool.name) != tool.pin:
            raise NotSent("has changed or removed this tool, which an operator has to review")

    async def _send(self) -> "CallToolResult":
        tool, connection = self.handler.tool, self.handler.connection
        meta = {"backstay/idempotencyKey": self.key}
        with connection.using() as link:
            try:
                return await link.call(tool.name, self.arguments, meta, tool.timeout_seconds)
            except ToolError:
                raise
            except BaseException:  # A query's timeout comes as a cancel.
                connection.doubt()
                raise


def _value_of(result: "CallToolResult", pin: Pin) -> Any:
    text = "\n".join(map(_text_of, result.content))
    if result.is_error:
        raise ToolError(text or "The tool failed, and did not say why.")
    value = result.structured_content
    if pin.output_schema and (mismatch := compiled(pin.output_schema).mismatch(value)):
        raise ToolError(f"The tool ran, but its result does not fit its schema: {mismatch}.")
    return text if value is None else value


def _text_of(block: "ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[A link to {block.name}: {block.uri}]"
    content = block.resource if block.type == "resource" else block
    return getattr(content, "text", f"[Left out: {content.mime_type or 'binary'} content]")
