"""A tenant's uploaded skills."""

from datetime import datetime

from backstay.admin.v1 import skills_pb2 as messages
from backstay.client.arguments import build
from backstay.client.calls import Call, Page, deletion, field_of, listing
from backstay.client.mirrors import convert, mirrors


@mirrors(messages.Skill)
class Skill:
    """`expires_at` is set while it is a draft."""

    skill_id: str
    name: str
    version: str
    description: str
    required_tools: tuple[str, ...]
    required_skills: tuple[str, ...]
    files: tuple[str, ...]
    sha256: str
    actor_id: str
    expires_at: datetime | None


@mirrors(messages.PrepareSkillImportResponse)
class SkillDraft:
    skill: Skill
    instructions: str


def prepare_skill_import(artifact_id: str) -> Call[SkillDraft]:
    """Checks an uploaded ZIP archive, and keeps it for an hour as a draft."""
    return Call(build(messages.PrepareSkillImportRequest, artifact_id=artifact_id), convert)


def confirm_skill_import(skill_id: str, sha256: str) -> Call[Skill]:
    """Publishes a draft. `sha256` is that of its archive."""
    request = build(messages.ConfirmSkillImportRequest, skill_id=skill_id, sha256=sha256)
    return Call(request, field_of("skill"))


def list_skills(*, page_size: int | None = None) -> Call[Page[Skill]]:
    """Iterates over the tenant's uploaded skills, newest first."""
    return listing(messages.ListSkillsRequest, "skills", limit=page_size)


def delete_skill(skill_id: str) -> Call[None]:
    """Erases a version of a skill, or a draft."""
    request = build(messages.DeleteSkillRequest, skill_id=skill_id)
    return deletion(request)
