"""A model request in a wire API that we do not screen. It is recorded, routed and keyed."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Any
from urllib.parse import quote as quote_in_url

import httpx
import msgspec

from agent_server.engines.briefing import require_governed
from agent_server.engines.confining import confined
from agent_server.proxy import ModelProxy
from backstay.agent.v1.events_pb2 import USAGE_SOURCE_UNKNOWN, Usage
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import AttemptFacts, Quote
from backstay.shared.asking.recorded import RecordedStep
from backstay.shared.asking.tokens import FEWEST_BYTES_PER_TOKEN, prompt_tokens, quote
from backstay.shared.engines import Registered
from backstay.shared.json_input import parse_as
from backstay.shared.models import Reply, faults
from backstay.shared.release import Deployment
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Findings

# For each: the paths that are passed on, of which the group follows the deployment's endpoint,
# and the header that takes the key.
_WIRES = {
    "anthropic_messages": (re.compile(r"(?:/v1)?/(messages(?:/count_tokens)?)"), b"x-api-key"),
    "openai_responses": (re.compile(r"/v1/(responses(?:/compact)?)"), None),
    "gemini": (
        re.compile(r"/v1\w*/models/[^:]+:(generateContent|streamGenerateContent|countTokens)"),
        b"x-goog-api-key",
    ),
    "cursor": (re.compile(r"/(\w[\w.-]*(?:/\w[\w.-]*)*)"), None),
}
_PASSED_HEADERS = (
    *("content-type", "accept", "anthropic-version", "anthropic-beta", "openai-beta"),
    "connect-protocol-version",
)
_UNKNOWN = Usage(source=USAGE_SOURCE_UNKNOWN)

Output = Callable[[bytes, str], Awaitable[None]]  # It is given the content type too.


class PassedOn(RecordedStep):
    def __init__(
        self,
        proxy: ModelProxy,
        engine: Registered,
        run: ActiveRun,
        step_id: str,
        url: httpx.URL,
        headers: Mapping[str, str],
        body: bytes,
    ) -> None:
        super().__init__(proxy.models, proxy.capacity, run, step_id, route=None)
        paths, self._key_header = _WIRES[engine.wire or ""]
        if (path := paths.fullmatch(url.path)) is None:
            raise BackstayError(Code.NOT_FOUND, "There is no such path.")
        self._engine = engine
        self._path = path[1]
        self._query = {name: url.params[name] for name in ("alt", "beta") if name in url.params}
        self._headers = {name: headers[name] for name in _PASSED_HEADERS if name in headers}
        self._body = body

    async def answer(self, output: Output) -> None:
        self._output = output
        await self._answer()

    def _encode(self, deployment: Deployment) -> tuple[bytes, Findings, Quote]:
        require_governed(self._engine, sensitive=self._sensitive)
        body = self._for_model(deployment.model)
        answer_tokens = deployment.context_tokens - prompt_tokens(deployment)
        expected = quote(deployment, len(body) // FEWEST_BYTES_PER_TOKEN, answer_tokens)
        return body, Findings(), expected

    def _for_model(self, model: str) -> bytes:
        """The deployment's key pays for the deployment's model, whichever the engine names."""
        if (wire := self._engine.wire or "") == "cursor":  # Its format is not published.
            return self._body
        fields = confined(wire, parse_as(self._body, dict[str, Any], "The body"))
        if self._path == "responses":
            fields["store"] = False  # What the provider kept could not be forgotten.
        return msgspec.json.encode(fields if wire == "gemini" else fields | {"model": model})

    async def _send(self, deployment: Deployment, body: bytes, facts: AttemptFacts) -> Reply:
        path = self._path
        if self._engine.wire == "gemini":
            path = f"models/{quote_in_url(deployment.model)}:{path}"
        asked = path, self._query, self._headers, self._key_header, body
        try:
            async with (
                asyncio.timeout(deployment.total_seconds),
                aclosing(self._models.pass_on(deployment, *asked)) as reads,
            ):
                async for data, content_type in reads:
                    self._shown = True
                    await self._output(data, content_type)
            return Reply("", [], None, _UNKNOWN)
        except TimeoutError:
            fault = faults.interrupted()
        except faults.Fault as error:
            fault, facts.unserved = error, not self._shown
        raise fault.of_attempt(deployment, _UNKNOWN)
