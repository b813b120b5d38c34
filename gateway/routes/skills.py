"""A tenant's uploaded skills."""

from backstay.admin.v1 import skills_pb2
from gateway.routes.route import Route, rpcs_of

_SKILLS = rpcs_of(skills_pb2)

ROUTES = [
    Route(
        "POST",
        "/api/admin/skills/imports",
        _SKILLS["PrepareSkillImport"],
        "Check a skill's ZIP archive, and keep it as a draft.",
        status=201,
        required=("artifact_id",),
    ),
    Route(
        "POST",
        "/api/admin/skills/imports/{skill_id}/confirm",
        _SKILLS["ConfirmSkillImport"],
        "Publish a draft of a skill.",
        required=("sha256",),
        body_field="skill",
    ),
    Route("GET", "/api/admin/skills", _SKILLS["ListSkills"], "List the uploaded skills."),
    Route(
        "DELETE",
        "/api/admin/skills/{skill_id}",
        _SKILLS["DeleteSkill"],
        "Erase a version of a skill.",
        repeatable=False,
    ),
]
