"""OpenAI's chat completions, as a server reads and writes them."""

from backstay.shared.chat_completions.answers import DONE, Completion, model_list
from backstay.shared.chat_completions.errors import error_frame, error_response
from backstay.shared.chat_completions.requests import (
    ChatRequest,
    Function,
    Message,
    ToolCall,
    decode_request,
)

__all__ = [
    "DONE",
    "ChatRequest",
    "Completion",
    "Function",
    "Message",
    "ToolCall",
    "decode_request",
    "error_frame",
    "error_response",
    "model_list",
]
