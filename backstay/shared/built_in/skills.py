"""The tools through which a model uses its operation's skills."""

from pathlib import PurePosixPath

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Carried, SourceRef, SourceUse, ToolResult
from backstay.sdk import Module, ToolContext, ToolError
from backstay.shared.built_in.link import Link, link_of
from backstay.shared.built_in.workspace import CALL_SECONDS, PROGRAM, run_in_workspace
from backstay.shared.limits import MAX_SKILL_TEXT_BYTES
from backstay.shared.release import SYSTEM_MODULE, Skill
from backstay.shared.sandbox import PYTHON
from backstay.shared.skills.uploads import read_uploaded
from backstay.shared.sources import SKILL
from backstay.shared.tasks import patiently

system = Module(SYSTEM_MODULE)

_INTERPRETERS = {".py": [str(PYTHON)], ".sh": ["bash"]}


@system.query
async def activate_skill(context: ToolContext, name: str) -> ToolResult:
    """Get a skill's instructions and tools, before a task that it fits. It lasts for this turn.

    Args:
        name: The skill's name.
    """
    link = link_of(context)
    shelf = link.shelf()
    if name not in (offered := shelf.offered()):
        raise ToolError(f"There is no such skill. There are: {', '.join(offered) or 'none'}.")
    skills = [await _whole(link, context, each) for each in shelf.to_activate(name)]
    return ToolResult(
        text="\n\n".join(map(_opened, skills)),
        uses=_uses(*skills),
        carried=Carried(active_skills=[each.name for each in skills]),
    )


@system.query
async def read_skill_file(context: ToolContext, skill: str, path: str, part: int = 1) -> ToolResult:
    """Read one of the text files that an active skill lists.

    Args:
        skill: The skill's name.
        path: As the skill lists it.
        part: Which part of a long file.
    """
    link = link_of(context)
    found = await _whole(link, context, _active(link, skill))
    files = found.files
    if (content := files.get(path.removeprefix("./"))) is None:
        raise ToolError(f"There is no such file. There are: {', '.join(files) or 'none'}.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ToolError("That file is not UTF-8 text.") from None
    starts = range(0, len(text) or 1, MAX_SKILL_TEXT_BYTES)
    if not 1 <= part <= len(starts):
        raise ToolError(f"The file has parts 1 to {len(starts)}.")
    more = f"\n\n(Part {part} of {len(starts)}.)" if len(starts) > 1 else ""
    return ToolResult(
        text=text[starts[part - 1] :][:MAX_SKILL_TEXT_BYTES] + more, uses=_uses(found)
    )


@system.query(timeout_seconds=CALL_SECONDS)
async def run_skill_script(
    context: ToolContext,
    skill: str,
    path: str,
    arguments: list[str] | None = None,
    files: dict[str, str] | None = None,
) -> ToolResult:
    """Run one of an active skill's scripts in this turn's working directory, with no network.

    Args:
        skill: The skill's name.
        path: As the skill lists it, such as scripts/check.py.
        arguments: Its command line.
        files: Artifacts to put in the working directory first: each one's id, by its file name.
    """
    found, path = _active(link_of(context), skill), path.removeprefix("./")
    if path not in found.scripts:
        may_run = ", ".join(found.scripts) or "none"
        raise ToolError(f"That is not a script that may run. Those of this skill are: {may_run}.")
    interpreter = _INTERPRETERS.get(PurePosixPath(path).suffix, [])
    command = [*interpreter, f"{PROGRAM}/{path}", *(arguments or ())]
    return await run_in_workspace(context, command, found.files, files or {})


def _active(link: Link, name: str) -> Skill:
    if (skill := link.shelf().active().get(name)) is None:
        raise ToolError("No skill of that name is active. Activate it first.")
    return skill


async def _whole(link: Link, context: ToolContext, skill: Skill) -> Skill:
    """Of an uploaded one, a run holds only the card."""
    if not skill.skill_id:
        return skill
    try:
        return await patiently(lambda: read_uploaded(link.store, context.tenant, skill.skill_id))
    except BackstayError as refusal:
        if refusal.code != Code.NOT_FOUND:
            raise
        raise ToolError(f"The skill {skill.name} has been deleted.") from None


def _uses(*skills: Skill) -> list[SourceUse]:
    uploaded = (SourceRef(kind=SKILL, id=each.skill_id) for each in skills if each.skill_id)
    return [SourceUse(source=each, reason="tool") for each in uploaded]


def _opened(skill: Skill) -> str:
    lines = [f"The skill {skill.name}, version {skill.version}, is active.", "", skill.instructions]
    if skill.files:
        lines += ["", f"Its files: {', '.join(skill.files)}"]
    return "\n".join(lines)
