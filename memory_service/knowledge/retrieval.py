"""Searches the served versions, for callers and for runs (RunKnowledgeService)."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

import msgspec

from backstay.agent.v1.runs_pb2 import Citation
from backstay.internal.memory.v1 import run_knowledge_pb2 as messages
from backstay.internal.store.v1.log_pb2 import Passage, SourceUse
from backstay.shared.askers import judge_asker
from backstay.shared.audit import Auditor, action
from backstay.shared.directory import Directory
from backstay.shared.guard import Actor
from backstay.shared.release import KnowledgeBase
from backstay.shared.rpc.channel import Peer
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.store.forgetting import Forgetting
from memory_service.knowledge.versions import COLUMNS, Placing, Version, scope_of
from memory_service.search import Hit, Index

_MOST_HITS = 1000

_SERVED = f"""
SELECT {COLUMNS}, passage.id::text AS passage_id, passage.sealed AS placing
FROM memory_service.passages AS passage, LATERAL (
    SELECT * FROM memory_service.document_versions WHERE id = version_id OFFSET 0
) AS version
WHERE passage.id = ANY($1::uuid[]) AND version.tenant = $2
    AND number = (SELECT served FROM memory_service.documents WHERE id = document_id)
"""


@dataclass(frozen=True)
class Found:
    version: Version
    citation: Citation
    text: str
    score: float


class Retrieval:
    def __init__(
        self, database: Database, keyring: Keyring, directory: Directory, index: Index, store: Peer
    ) -> None:
        self._database = database
        self._keyring = keyring
        self._directory = directory
        self._index = index
        self._forgetting = Forgetting(store)
        self._auditor = Auditor(store)

    async def retrieve_knowledge(
        self, request: messages.RetrieveKnowledgeRequest
    ) -> messages.RetrieveKnowledgeResponse:
        asker = request.asker
        judged = await judge_asker(self._directory, asker)
        guard, actor, operation = judged.guard, judged.actor, judged.pinned
        pinned = (await self._directory.release(asker.release_digest)).knowledge_bases
        # Each base as the run's release and the current one declare it. Both have to allow.
        declared = {
            key: (pinned[key], now)
            for key in operation.knowledge
            if key in judged.current.knowledge and (now := guard.release.knowledge_bases.get(key))
        }
        bases = [
            both[1]
            for both in declared.values()
            if all(each.serves(operation) and guard.allows_use(actor.id, each) for each in both)
        ]
        found = await self.search(
            actor,
            bases,
            request.query,
            operation.max_passages,
            run_id=asker.run_id,
            sensitive=judged.is_guarded,
        )
        passages = [
            _passage(each, declared[each.version.base][1], request.reason) for each in found
        ]
        return messages.RetrieveKnowledgeResponse(passages=passages)

    async def search(
        self,
        actor: Actor,
        bases: Sequence[KnowledgeBase],
        query: str,
        limit: int,
        *,
        run_id: str = "",
        sensitive: bool = False,
    ) -> list[Found]:
        if not (bases and query.strip()):
            return []
        scopes, asked = [scope_of(actor.tenant, base.key) for base in bases], limit
        audited = [base for base in bases if base.classification == "sensitive"]
        while True:
            hits = await self._index.search(
                scopes,
                query,
                asked,
                tenant=actor.tenant,
                actor_id=actor.id,
                sensitive=sensitive or bool(audited),
            )
            found = (await self._served(actor, hits))[:limit]
            # Versions on their way in or out are in the index too.
            if len(found) == limit or len(hits) < asked or asked == _MOST_HITS:
                break
            asked = min(4 * asked, _MOST_HITS)
        for base in audited:
            ids = sorted(
                {each.version.document_id for each in found if each.version.base == base.key}
            )
            read = action(actor, "knowledge.search", base.key, run_id=run_id, documentIds=ids)
            await self._auditor.record(read)
        return found

    async def _served(self, actor: Actor, hits: Sequence[Hit]) -> list[Found]:
        rows = await self._database.fetch(_SERVED, [hit.id for hit in hits], actor.tenant)
        by_id, found = {row["passage_id"]: row for row in rows}, []
        for hit in hits:
            if row := by_id.get(hit.id):
                version = Version.of(row, self._keyring)
                opened = self._keyring.open(row["placing"], hit.id, "passage")
                placing = msgspec.json.decode(opened, type=Placing)
                citation = Citation(
                    id=f"doc-{hit.id[-8:]}",  # Short enough for a model to copy.
                    title=version.details.name,
                    url=version.details.content.url,
                    locator=placing.locator or None,
                )
                found.append(Found(version, citation, hit.text[placing.text_start :], hit.score))
        return await self._forgetting.valid(
            actor.tenant, actor.id, found, lambda each: each.version.refs
        )


def _passage(found: Found, base: KnowledgeBase, reason: str) -> Passage:
    source, *derived_from = found.version.refs
    use = SourceUse(
        source=source,
        digest=sha256(found.text.encode()).digest(),
        reason=reason,
        permissions=[base.permission],
        scopes=base.scopes,
        derived_from=derived_from,
    )
    return Passage(text=found.text, use=use, citation=found.citation)
