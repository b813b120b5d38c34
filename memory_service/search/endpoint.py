"""An OpenAI-compatible embeddings endpoint. A text is screened and audited before it leaves."""

import asyncio
from collections.abc import Sequence
from urllib.parse import urlsplit

import msgspec

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.shared.audit import Auditor, facts_json
from backstay.shared.models import ModelClient
from backstay.shared.models.embeddings import embedding_deployment
from backstay.shared.models.faults import Fault
from backstay.shared.release import DataPolicy, FieldRules
from backstay.shared.screening import Findings, Screen
from backstay.shared.settings import SearchSettings
from backstay.shared.storage.keyring import Keyring
from memory_service.search.embedders import NotEmbedded, Text, Vector

# Servers refuse a text that is too long for their model, and many models take 512 tokens.
_MOST_BYTES = 2000
_ABOUT_THE_TEXT = (400, 413, 422)


class _Item(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Answer(msgspec.Struct):
    data: list[_Item]


class Endpoint:
    def __init__(
        self, settings: SearchSettings, client: ModelClient, auditor: Auditor, keyring: Keyring
    ) -> None:
        self._deployment = embedding_deployment(settings)
        self._client = client
        self._auditor = auditor
        self._keyring = keyring
        personal_data = FieldRules(*[settings.embedding_personal_data] * 5)
        self._screen = Screen(DataPolicy(personal_data=personal_data))
        self.identity = f"{self._deployment.endpoint} {self._deployment.model}"
        self.is_private = not self._deployment.allowed_hosts

    async def embed(
        self, texts: Sequence[Text], *, searching: bool, seconds: float
    ) -> list[Vector]:
        inputs, actions = zip(*map(self._prepared, texts), strict=True)
        body = msgspec.json.encode({"model": self._deployment.model, "input": inputs})
        try:
            async with asyncio.timeout(seconds):
                await self._auditor.record(*actions)
                status, answer = await self._send(body, actions)
        except BackstayError:
            raise NotEmbedded("The audit log could not be written.") from None
        except TimeoutError:
            raise NotEmbedded(f"The endpoint did not answer in {seconds} s.") from None
        if status != 200:
            is_outage = status not in _ABOUT_THE_TEXT
            raise NotEmbedded(f"The endpoint answered {status}.", is_outage=is_outage)
        try:
            items = msgspec.json.decode(answer, type=_Answer).data
        except msgspec.DecodeError:
            items = []
        if len(items) != len(texts):
            raise NotEmbedded("The endpoint did not answer with a vector for each text.")
        return [item.embedding for item in sorted(items, key=lambda item: item.index)]

    def _prepared(self, text: Text) -> tuple[str, Action]:
        findings = Findings()
        # Cut afterwards, since half a secret would not be recognized.
        sent = self._screen.text("prompt", text.text, findings).encode()[:_MOST_BYTES]
        return sent.decode(errors="ignore"), Action(
            tenant=text.tenant,
            actor_id=text.actor_id,
            name="embedding.request",
            target=self._deployment.model,
            facts_json=facts_json({"host": urlsplit(self._deployment.endpoint).hostname}),
            digest=self._keyring.digest(sent, b"embedding"),
            redactions=findings.redactions,
        )

    async def _send(self, body: bytes, actions: Sequence[Action]) -> tuple[int, bytes]:
        try:
            return await self._client.embed(self._deployment, body)
        except Fault as fault:
            if fault.code == Code.EGRESS_REFUSED:
                for action in actions:
                    action.code = fault.code
                await self._auditor.record(*actions)
            raise NotEmbedded(f"The endpoint {fault.predicate}") from None
