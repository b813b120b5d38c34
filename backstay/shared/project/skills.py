"""The skills in a project's `skills` folder and in Backstay's own, and the operations' lists."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from backstay.shared.file_names import PATH_RULE, is_plain_path
from backstay.shared.project import fields
from backstay.shared.project.problems import Place, Problems, suggest
from backstay.shared.project.tools import Toolbox
from backstay.shared.release import SKILL_TOOLS, Operation, Skill
from backstay.shared.skills import packages
from backstay.shared.skills.packages import SKILL_FILE, BadSkill

SKILLS_FOLDER = "skills"
_SHIPPED = Path(__file__).parents[2] / SKILLS_FOLDER

_reference = fields.matching(
    packages.REFERENCE, "Write a skill's name, and if you like its version: house-style@1.2.0."
)


def uploaded_skill(value: Any, place: Place) -> str | None:
    return "*" if value == "*" else _reference(value, place)


class Library:
    def __init__(self, directory: Path, problems: Problems) -> None:
        self.used: dict[str, Skill] = {}
        self._problems = problems
        self._complete = True  # If a skill is broken, a name may just not be known.
        self._own = self._read_all(directory.absolute() / SKILLS_FOLDER)
        self._shipped: dict[str, Skill] | None = None

    def bind(self, operation: Operation, toolbox: Toolbox, place: Place) -> Operation:
        """With each skill's version, and the tools that skills are used through."""
        if listed := set(operation.tools) & set(SKILL_TOOLS):
            place.at("tools").report(f"`{min(listed)}` comes with `skills`. Remove it here.")
        skills: dict[str, Skill] = {}
        places: dict[str, Place] = {}
        for index, reference in enumerate(operation.skills):
            here = place.at("skills").at(index)
            if (skill := self._find(reference, here)) and here.claim("skill", skill.name, places):
                skills[skill.name] = self.used[skill.key] = skill
        for name, skill in skills.items():
            tools = [key for key in skill.tools if key not in operation.tools]
            others = skill.lacks(skills.values()) if self._complete else []
            for field, missing in (("tools", tools), ("skills", others)):
                if missing:
                    places[name].report(
                        f"The skill `{name}` requires `{missing[0]}`, and a skill grants nothing. "
                        f"Add that to the `{field}` of `{operation.key}`."
                    )
        uploads = bool(operation.uploaded_skills)
        needed = (
            skills or uploads,
            uploads or any(each.files for each in skills.values()),
            any(each.scripts for each in skills.values()),
        )
        brought = [
            toolbox.add_built_in(key, place.beside())
            for key, is_needed in zip(SKILL_TOOLS, needed, strict=True)
            if is_needed
        ]
        keys = tuple(each.key for each in skills.values())
        return replace(operation, skills=keys, tools=(*operation.tools, *brought))

    def _find(self, reference: str, place: Place) -> Skill | None:
        if self._shipped is None:
            self._shipped = self._read_all(_SHIPPED)
        for skills in (self._own, self._shipped):
            found = [each for each in skills.values() if reference in (each.name, each.key)]
            if len(found) > 1:
                choices = " or ".join(each.key for each in found)
                place.report(f"There are several versions of `{reference}`. Write {choices}.")
            if found:
                return found[0]
        if self._complete:
            skills = self._shipped | self._own
            known = skills if "@" in reference else {each.name for each in skills.values()}
            mend = suggest(reference, known, f"Add it as {SKILLS_FOLDER}/NAME/{SKILL_FILE}.")
            place.report(f"There is no skill `{reference}`. {mend}")
        return None

    def _read_all(self, parent: Path) -> dict[str, Skill]:
        skills: dict[str, Skill] = {}
        taken: dict[str, Place] = {}
        for folder in sorted(parent.glob("[!._]*/")):
            if not folder.is_dir():
                continue
            try:
                skill = packages.read_skill(_files_in(folder))
                packages.require_no_cycle(skills | {skill.key: skill})
            except BadSkill as bad:
                self._complete = False
                self._problems.place(folder / bad.file, bad.line).report(str(bad))
                continue
            if self._problems.place(folder / SKILL_FILE).claim("skill", skill.key, taken):
                skills[skill.key] = skill
        return skills


def _files_in(folder: Path) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    size, path = 0, SKILL_FILE
    try:
        for path in _paths_in(folder):
            file = (folder / path).resolve()
            if not is_plain_path(path):
                raise BadSkill(f"Its name is not {PATH_RULE}. Rename it.", path)
            if not (file.is_relative_to(folder.resolve()) and file.is_file()):
                raise BadSkill("This is not a file within the skill. Copy it here.", path)
            packages.require_small(len(files) + 1, size := size + file.stat().st_size)
            files[path] = file.read_bytes()
    except (OSError, RuntimeError):
        raise BadSkill("The file cannot be read. Check it and its permissions.", path) from None
    if SKILL_FILE not in files:
        raise BadSkill(f"There is no such file. Add it, spelled {SKILL_FILE}.")
    return files


def _paths_in(folder: Path) -> Iterator[str]:
    """A link to a folder is given like a file, so that it is refused and not passed over."""
    for parent, folders, files in os.walk(folder):
        folders[:] = (name for name in folders if not packages.is_junk(name))
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for name in (*files, *links):
            if not packages.is_junk(name):
                yield Path(parent, name).relative_to(folder).as_posix()
