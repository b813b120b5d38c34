"""SkillService."""

import asyncio
from functools import partial
from hashlib import sha256

import msgspec

from agent_server.api.administration import Administration
from backstay.admin.v1 import skills_pb2 as messages
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import skills_pb2 as stored
from backstay.internal.store.v1.artifacts_pb2 import Opening
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.log_pb2 import SourceRef
from backstay.internal.store.v1.skills_pb2_grpc import SkillStoreServiceStub
from backstay.shared.audit import action
from backstay.shared.failures import invalid
from backstay.shared.guard import MANAGE_SKILLS, Actor
from backstay.shared.ids import new_id, not_found
from backstay.shared.limits import MAX_SKILL_BYTES
from backstay.shared.paging import checked_cursor, checked_limit
from backstay.shared.release import Release, Skill
from backstay.shared.rpc.channel import Peer
from backstay.shared.skills.shelf import skill_of
from backstay.shared.skills.uploads import card_of, uploaded_skills
from backstay.shared.sources import SKILL
from backstay.shared.store.artifacts import ArtifactReader
from backstay.shared.store.forgetting import Forgetting


class SkillServicer:
    def __init__(self, store: Peer, administration: Administration) -> None:
        self._store = store
        self._call = partial(store.call, repeatable=True)
        self._stub = SkillStoreServiceStub(store.channel)
        self._permit = partial(administration.read, permission=MANAGE_SKILLS)

    async def prepare_skill_import(
        self, request: messages.PrepareSkillImportRequest, caller: Actor
    ) -> messages.PrepareSkillImportResponse:
        await self._permit(caller)
        opening = Opening(artifact_id=request.artifact_id, actor_id=caller.id)
        archive = await ArtifactReader(self._store).read(opening, MAX_SKILL_BYTES)
        skill = await asyncio.to_thread(_read, archive)
        described = messages.Skill(
            skill_id=new_id(),
            name=skill.name,
            version=skill.version,
            description=skill.description,
            required_tools=skill.tools,
            required_skills=skill.skills,
            files=skill.files,
            sha256=sha256(archive).hexdigest(),
            actor_id=caller.id,
        )
        draft = stored.WriteSkillDraftRequest(
            skill=described,
            package=msgspec.msgpack.encode(skill),
            action=_action(caller, "prepare", described),
        )
        written = await self._call(self._stub.WriteSkillDraft, draft)
        return messages.PrepareSkillImportResponse(
            skill=written.skill, instructions=skill.instructions
        )

    async def confirm_skill_import(
        self, request: messages.ConfirmSkillImportRequest, caller: Actor
    ) -> messages.ConfirmSkillImportResponse:
        guard = await self._permit(caller)
        skill = await self._find(request.skill_id, caller)
        if request.sha256.lower() != skill.sha256:
            raise invalid("`sha256` is not that of the archive which was prepared.")
        if skill.HasField("expires_at"):
            published = await uploaded_skills(self._store, caller.tenant)
            others = [skill_of(card_of(each)) for each in published]
            _require_met(skill_of(card_of(skill)), guard.release, others)
            publishing = stored.PublishSkillRequest(
                skill_id=skill.skill_id, action=_action(caller, "publish", skill)
            )
            skill = (await self._call(self._stub.PublishSkill, publishing)).skill
        return messages.ConfirmSkillImportResponse(skill=skill)

    async def list_skills(
        self, request: messages.ListSkillsRequest, caller: Actor
    ) -> messages.ListSkillsResponse:
        await self._permit(caller)
        before, limit = checked_cursor(request), checked_limit(request, default=50)
        found = await uploaded_skills(self._store, caller.tenant)
        skills = [each for each in found if each.skill_id < before]
        return messages.ListSkillsResponse(
            skills=skills[:limit],
            next_cursor=skills[limit - 1].skill_id if skills[limit:] else None,
        )

    async def delete_skill(
        self, request: messages.DeleteSkillRequest, caller: Actor
    ) -> messages.DeleteSkillResponse:
        await self._permit(caller)
        skill = await self._find(request.skill_id, caller)
        source = SourceRef(kind=SKILL, id=skill.skill_id)
        await Forgetting(self._store).invalidate(caller.tenant, [source])
        erasing = stored.EraseSkillRequest(
            skill_id=skill.skill_id, action=_action(caller, "delete", skill)
        )
        await self._call(self._stub.EraseSkill, erasing)
        return messages.DeleteSkillResponse()

    async def _find(self, skill_id: str, caller: Actor) -> messages.Skill:
        reading = stored.ReadSkillRequest(tenant=caller.tenant, skill_id=skill_id)
        skill: messages.Skill = (await self._call(self._stub.ReadSkill, reading)).skill
        if skill.HasField("expires_at") and skill.actor_id != caller.id:
            raise not_found("skill")
        return skill


def _read(archive: bytes) -> Skill:
    from backstay.shared.skills.archives import unpack
    from backstay.shared.skills.packages import BadSkill, read_skill

    try:
        return read_skill(unpack(archive))
    except BadSkill as bad:
        place = f"{bad.file}:{bad.line}: " if bad.file else ""
        raise invalid(f"The archive is refused. {place}{bad}") from None


def _require_met(skill: Skill, release: Release, published: list[Skill]) -> None:
    from backstay.shared.skills.packages import BadSkill, require_no_cycle

    if any(each.name == skill.name for each in release.skills.values()):
        raise BackstayError(Code.ALREADY_EXISTS, "The project has a skill of that name.")
    skills = {each.key: each for each in (*published, *release.skills.values(), skill)}
    missing = [key for key in skill.tools if key not in release.tools]
    missing += skill.lacks(skills.values())
    if missing:
        raise invalid(f"The skill requires what does not exist: {', '.join(missing)[:500]}.")
    try:
        require_no_cycle(skills)
    except BadSkill as bad:
        raise invalid(str(bad)) from None


def _action(caller: Actor, verb: str, skill: messages.Skill) -> Action:
    return action(caller, f"skill.{verb}", skill.skill_id, skill=skill.name, version=skill.version)
