"""SkillStoreService."""

from datetime import datetime

import asyncpg

from backstay.admin.v1.skills_pb2 import Skill
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import skills_pb2 as messages
from backstay.shared.ids import checked_id, not_found
from backstay.shared.limits import MAX_SKILLS_PER_TENANT
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.audit.log import AuditLog

_SWEEP = "DELETE FROM session_store.skills WHERE expires_at <= now()"
_WRITE = f"""
WITH done AS (
    INSERT INTO session_store.skills SELECT $1, $2, $3, $4, $5, now() + interval '1 hour'
    WHERE (SELECT count(*) FROM session_store.skills WHERE tenant = $1) < {MAX_SKILLS_PER_TENANT}
    ON CONFLICT (tenant, id) DO NOTHING RETURNING 1
)
"""
_READ = """
SELECT sealed_card, expires_at, sealed_package FROM session_store.skills
WHERE (tenant, id) = ($1, $2) AND coalesce(expires_at > now(), true)
"""
# IS TRUE keeps the planner on the primary key.
_PUBLISH = """
WITH done AS (
    UPDATE session_store.skills SET expires_at = NULL
    WHERE (tenant, id) = ($1, $2) AND (expires_at > now()) IS TRUE RETURNING 1
)
"""
_FIND = """
SELECT id::text, sealed_card FROM session_store.skills
WHERE tenant = $1 AND (expires_at IS NULL) IS TRUE ORDER BY skills.id DESC
"""
_ERASE = "WITH done AS (DELETE FROM session_store.skills WHERE (tenant, id) = ($1, $2) RETURNING 1)"


class SkillStoreServicer:
    def __init__(self, database: Database, keyring: Keyring, audit_log: AuditLog) -> None:
        self._database = database
        self._keyring = keyring
        self._audit_log = audit_log

    async def write_skill_draft(
        self, request: messages.WriteSkillDraftRequest
    ) -> messages.WriteSkillDraftResponse:
        skill, tenant = request.skill, request.action.tenant
        skill_id = checked_id(skill.skill_id, "skill")
        label = self._keyring.digest(f"{tenant} {skill.name} {skill.version}".encode(), b"skill")
        card = self._keyring.seal(skill.SerializeToString(), skill_id, "skill card")
        package = self._keyring.seal(request.package, skill_id, "skill package")
        await self._database.fetch(_SWEEP)
        await self._audit_log.fetch(request.action, _WRITE, tenant, skill_id, label, card, package)
        if (row := await self._database.fetch_row(_READ, tenant, skill_id)) is None:
            most = f"{MAX_SKILLS_PER_TENANT} versions of skills, with its drafts"
            raise BackstayError(Code.INVALID_INPUT, f"A tenant may have {most}. Delete some.")
        return messages.WriteSkillDraftResponse(skill=self._card(skill_id, row[0], row[1]))

    async def read_skill(self, request: messages.ReadSkillRequest) -> messages.ReadSkillResponse:
        card, expires_at, package = await self._row(request.tenant, request.skill_id)
        return messages.ReadSkillResponse(
            skill=self._card(request.skill_id, card, expires_at),
            package=self._keyring.open(package, request.skill_id, "skill package"),
        )

    async def publish_skill(
        self, request: messages.PublishSkillRequest
    ) -> messages.PublishSkillResponse:
        tenant, skill_id = request.action.tenant, checked_id(request.skill_id, "skill")
        try:
            await self._audit_log.fetch(request.action, _PUBLISH, tenant, skill_id)
        except asyncpg.UniqueViolationError:
            message = "That version of the skill is published, and never changes. Give it another."
            raise BackstayError(Code.ALREADY_EXISTS, message) from None
        card, expires_at, _ = await self._row(tenant, skill_id)
        return messages.PublishSkillResponse(skill=self._card(skill_id, card, expires_at))

    async def find_skills(self, request: messages.FindSkillsRequest) -> messages.FindSkillsResponse:
        rows = await self._database.fetch(_FIND, request.tenant)
        return messages.FindSkillsResponse(skills=[self._card(*row) for row in rows])

    async def erase_skill(self, request: messages.EraseSkillRequest) -> messages.EraseSkillResponse:
        skill_id = checked_id(request.skill_id, "skill")
        await self._audit_log.fetch(request.action, _ERASE, request.action.tenant, skill_id)
        return messages.EraseSkillResponse()

    async def _row(self, tenant: str, skill_id: str) -> asyncpg.Record:
        row = await self._database.fetch_row(_READ, tenant, checked_id(skill_id, "skill"))
        if row is None:
            raise not_found("skill")
        return row

    def _card(self, skill_id: str, sealed: bytes, expires_at: datetime | None = None) -> Skill:
        skill = Skill.FromString(self._keyring.open(sealed, skill_id, "skill card"))
        if expires_at:
            skill.expires_at.FromDatetime(expires_at)
        return skill
