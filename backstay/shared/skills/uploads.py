"""A tenant's uploaded skills, as services read them from the store."""

from collections.abc import Sequence

import msgspec

from backstay.admin.v1 import skills_pb2
from backstay.internal.store.v1.log_pb2 import SkillCard
from backstay.internal.store.v1.skills_pb2 import FindSkillsRequest, ReadSkillRequest
from backstay.internal.store.v1.skills_pb2_grpc import SkillStoreServiceStub
from backstay.shared.release import Skill
from backstay.shared.rpc.channel import Peer


async def uploaded_skills(store: Peer, tenant: str) -> Sequence[skills_pb2.Skill]:
    """Newest first."""
    method = SkillStoreServiceStub(store.channel).FindSkills
    return list(
        (await store.call(method, FindSkillsRequest(tenant=tenant), repeatable=True)).skills
    )


async def read_uploaded(store: Peer, tenant: str, skill_id: str) -> Skill:
    request = ReadSkillRequest(tenant=tenant, skill_id=skill_id)
    method = SkillStoreServiceStub(store.channel).ReadSkill
    found = await store.call(method, request, repeatable=True)
    skill = msgspec.msgpack.decode(found.package, type=Skill)
    return msgspec.structs.replace(skill, skill_id=skill_id)


def card_of(skill: skills_pb2.Skill) -> SkillCard:
    return SkillCard(
        skill_id=skill.skill_id,
        name=skill.name,
        version=skill.version,
        description=skill.description,
        tools=skill.required_tools,
        skills=skill.required_skills,
    )


def chosen(skills: Sequence[skills_pb2.Skill], wanted: Sequence[str]) -> list[SkillCard]:
    """One of each name: the version that is asked for, or else the newest."""
    pinned = {each.partition("@")[0] for each in wanted if "@" in each}
    found: dict[str, SkillCard] = {}
    for each in skills:
        names = [f"{each.name}@{each.version}"] if each.name in pinned else [each.name, "*"]
        if any(name in wanted for name in names):
            found.setdefault(each.name, card_of(each))
    return [found[name] for name in sorted(found)]
