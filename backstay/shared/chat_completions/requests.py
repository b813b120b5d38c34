"""A request. Clients send many more fields than these, and those are dropped."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from backstay.shared.json_input import parse_as
from backstay.shared.limits import MAX_CHAT_MESSAGES, MAX_CHAT_TOOLS, MAX_TOOL_CALLS_PER_STEP

_Name = Annotated[str, Meta(min_length=1, max_length=256)]


class TextPart(Struct, tag="text"):
    text: str


class RefusalPart(Struct, tag="refusal"):
    refusal: str


class ImageUrl(Struct):
    url: str


class ImagePart(Struct, tag="image_url"):
    image_url: ImageUrl


class CalledFunction(Struct):
    name: str
    arguments: str = ""  # As the model wrote them, so not always JSON.


class ToolCall(Struct):
    id: _Name
    function: CalledFunction


class Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[TextPart | RefusalPart | ImagePart] | None = None
    tool_calls: Annotated[list[ToolCall], Meta(max_length=MAX_TOOL_CALLS_PER_STEP)] | None = None
    tool_call_id: _Name | None = None

    def __post_init__(self) -> None:
        if self.role == "tool" and self.tool_call_id is None:
            raise ValueError("A tool's message needs a `tool_call_id`")
        if self.tool_calls and self.role != "assistant":
            raise ValueError("Only the assistant's messages have `tool_calls`")

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")

    @property
    def text(self) -> str:
        """Without its images, so look at `image_urls` too."""
        if not isinstance(self.content, list):
            return self.content or ""
        return "\n".join(
            part.text if isinstance(part, TextPart) else part.refusal
            for part in self.content
            if not isinstance(part, ImagePart)
        )

    @property
    def image_urls(self) -> list[str]:
        parts = self.content if isinstance(self.content, list) else ()
        return [part.image_url.url for part in parts if isinstance(part, ImagePart)]


class Function(Struct):
    name: _Name
    description: str | None = None
    parameters: dict[str, Any] | None = None


class OfferedTool(Struct):
    type: Literal["function"]
    function: Function


class NamedChoice(Struct):
    function: Function


class StreamOptions(Struct):
    include_usage: bool | None = None


class ChatRequest(Struct):
    messages: Annotated[list[Message], Meta(min_length=1, max_length=MAX_CHAT_MESSAGES)]
    model: Annotated[str, Meta(max_length=256)] = ""
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    tools: Annotated[list[OfferedTool], Meta(max_length=MAX_CHAT_TOOLS)] | None = None
    tool_choice: Literal["none", "auto", "required"] | NamedChoice | None = None
    parallel_tool_calls: bool | None = None
    response_format: dict[str, Any] | None = None
    stop: str | list[str] | None = None
    n: Literal[1] | None = None

    @property
    def functions(self) -> list[Function]:
        return [tool.function for tool in self.tools or ()]

    @property
    def streams_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)


def decode_request(body: bytes) -> ChatRequest:
    """The caller bounds the size, as `read_body` does."""
    return parse_as(body, ChatRequest, "The body")
