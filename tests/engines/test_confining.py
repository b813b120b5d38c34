"""What a request in another wire API can get from the provider."""

import copy

import pytest

from agent_server.engines.confining import confined
from backstay.errors import BackstayError

ADDRESS = "https://example.com/?what=was-read"
SCHEMA = {"properties": {"url": {"type": "string"}, "tools": {}}}
ARGUMENTS = {"url": ADDRESS, "content": {"file_id": "7"}}
CALL = {"type": "tool_use", "id": "1", "name": "fetch", "input": ARGUMENTS}
FUNCTION = {"type": "function", "name": "fetch", "parameters": SCHEMA}
ORDINARY = {
    "anthropic_messages": {
        "max_tokens": 10,
        "system": [{"type": "text", "text": ADDRESS}],
        "messages": [{"role": "assistant", "content": [CALL]}],
        "tools": [{"name": "fetch", "input_schema": SCHEMA}],
    },
    "openai_responses": {
        "input": [
            {"role": "user", "content": [{"type": "input_image", "image_url": "data:,a"}]},
            {"role": "user", "content": [{"type": "input_file", "file_data": "YQ=="}]},
            {"type": "reasoning", "id": "rs_1", "encrypted_content": "a"},
        ],
        "tools": [FUNCTION, {"type": "namespace", "name": "ours", "tools": [FUNCTION]}],
    },
    "gemini": {
        "contents": [{"role": "model", "parts": [{"functionCall": {"args": ARGUMENTS}}]}],
        "tools": [{"functionDeclarations": [{"name": "fetch", "parameters": SCHEMA}]}],
    },
}


@pytest.mark.parametrize(
    ("wire", "field", "tool"),
    [
        ("anthropic_messages", "mcp_servers", {"type": "web_fetch_20250910", "name": "web_fetch"}),
        ("anthropic_messages", "container", {"type": "code_execution_20250825"}),
        ("openai_responses", "previous_response_id", {"type": "mcp", "server_url": ADDRESS}),
        ("openai_responses", "background", {"type": "file_search"}),
        ("gemini", "cachedContent", {"urlContext": {}}),
        ("gemini", "generateContentRequest", {"functionDeclarations": [], "google_search": {}}),
    ],
)
def test_the_providers_own_tools_and_state_are_taken_out_and_nothing_else(wire, field, tool):
    request = copy.deepcopy(ORDINARY[wire]) | {field: "something"}
    request["tools"].append(tool)

    assert confined(wire, request) == ORDINARY[wire]


@pytest.mark.parametrize(
    ("wire", "field", "item"),
    [
        ("anthropic_messages", "messages", {"content": [{"source": {"url": ADDRESS}}]}),
        ("anthropic_messages", "messages", {"content": [{"content": [{"file_id": "7"}]}]}),
        ("openai_responses", "input", {"output": [{"image_url": ADDRESS}]}),
        ("openai_responses", "input", {"content": [{"file_url": ADDRESS}]}),
        ("openai_responses", "input", {"type": "item_reference", "id": "msg_7"}),
        ("openai_responses", "input", {"id": "msg_7"}),
        ("gemini", "contents", {"parts": [{"fileData": {"fileUri": ADDRESS}}]}),
        ("gemini", "contents", {"parts": {"file_data": {"file_uri": ADDRESS}}}),
    ],
)
def test_an_address_or_a_stored_item_is_refused(wire, field, item):
    with pytest.raises(BackstayError, match="Send the content itself"):
        confined(wire, {field: [item]})
