"""From a skill's files to a `Skill`. The rules are the same for a folder and for an upload."""

import difflib
import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import msgspec
import yaml

from backstay.shared.limits import MAX_SKILL_BYTES, MAX_SKILL_FILES, MAX_SKILL_TEXT_BYTES
from backstay.shared.release import SKILL_TOOLS, Skill

SKILL_FILE, MANIFEST_FILE = "SKILL.md", "skill.json"

_NAME = r"[a-z0-9][a-z0-9-]{0,63}"
_VERSION = r"[A-Za-z0-9][A-Za-z0-9.+-]{0,31}"
REFERENCE = rf"{_NAME}(@{_VERSION})?"
_RULES = {
    "name": (_NAME, "up to 64 lower-case letters, digits and hyphens, such as house-style"),
    "version": (_VERSION, "up to 32 letters, digits and . + -, such as 1.2.0"),
    "description": (r".{1,1024}", "up to 1,024 characters that say when to use the skill"),
}
_HEADER = re.compile(r"\s*^---[ \t]*$(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_LONGEST_HEADER = 16_000


class BadSkill(Exception):
    def __init__(self, message: str, file: str = SKILL_FILE, line: int = 1) -> None:
        super().__init__(message)
        self.file, self.line = file, line


class _Requires(msgspec.Struct, forbid_unknown_fields=True):
    tools: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()


class _Loader(yaml.BaseLoader):
    """Every scalar is text, so that version 1.10 stays itself."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise BadSkill("A field is set twice. Remove one.", line=node.start_mark.line + 1)
        return mapping


def is_junk(path: str) -> bool:
    """What editors and systems leave behind. A hidden file may also hold a secret."""
    return any(part[0] == "." or part in ("__MACOSX", "__pycache__") for part in path.split("/"))


def require_small(files: int, size: int) -> None:
    if files > MAX_SKILL_FILES or size > MAX_SKILL_BYTES:
        most = f"{MAX_SKILL_FILES} files and {MAX_SKILL_BYTES:,} bytes"
        raise BadSkill(f"A skill may have {most}. Remove some.")


def read_skill(files: Mapping[str, bytes]) -> Skill:
    others = {path: files[path] for path in sorted(files) if path != SKILL_FILE}
    header, instructions = _split(files[SKILL_FILE])
    for field, value in _manifest(others.pop(MANIFEST_FILE, b"{}")).items():
        if header.setdefault(field, value) != value and field in (*_RULES, "requires"):
            raise BadSkill(f"`{field}` differs from {SKILL_FILE}'s. Remove one.", MANIFEST_FILE)
    # Other programs' fields are left alone, but a slip here would leave tools unlocked.
    for field in header.keys() - {*_RULES, "requires"}:
        if meant := difflib.get_close_matches(field.lower(), [*_RULES, "requires"], cutoff=0.85):
            raise BadSkill(f"There is no field `{field}`. Did you mean `{meant[0]}`?")
    if misplaced := {field.strip() for field in header} & set(_Requires.__struct_fields__):
        raise BadSkill(f"`{min(misplaced)}` belongs under `requires`. Indent it there.")
    metadata = header.get("metadata")
    header.setdefault(
        "version", metadata.get("version", "0") if isinstance(metadata, dict) else "0"
    )
    name, version, description = (_field(header, field) for field in _RULES)
    requires = _requirements(header.get("requires") or {})
    return Skill(
        name=name,
        version=version,
        description=description,
        tools=requires.tools,
        skills=requires.skills,
        instructions=instructions,
        files=others,
    )


def require_no_cycle(skills: Mapping[str, Skill]) -> None:
    """By name: a run has one version of each."""
    graph = TopologicalSorter[str]()
    for skill in skills.values():
        graph.add(skill.name, *(each.partition("@")[0] for each in skill.skills))
    try:
        graph.prepare()
    except CycleError as cycle:
        circle = " > ".join(reversed(cycle.args[1]))
        raise BadSkill(f"Skills require each other: {circle}. Remove one of these.") from None


def _split(content: bytes) -> tuple[dict[str, Any], str]:
    if len(content) > MAX_SKILL_TEXT_BYTES:
        raise BadSkill(f"It is over {MAX_SKILL_TEXT_BYTES:,} bytes. Move some to other files.")
    try:
        text = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise BadSkill("The file is not UTF-8. Save it as plain UTF-8 text.") from None
    if not (parts := _HEADER.match(text)):
        raise BadSkill("It must begin with `name` and `description` between two lines of ---.")
    if len(parts[1]) > _LONGEST_HEADER:
        raise BadSkill(f"The header is over {_LONGEST_HEADER:,} characters. Shorten it.")
    # Pasted text has no-break spaces, and a field indented with them would pass for another.
    source = "\n" * text.count("\n", 0, parts.start(1)) + parts[1].replace("\xa0", " ")
    try:
        header = yaml.load(source, _Loader)
    except yaml.reader.ReaderError as error:
        line = source.count("\n", 0, error.position) + 1
        raise BadSkill("The header has a control character. Remove it.", line=line) from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        mend = "Indent with spaces, and put a value that has a colon in quotes."
        line = mark.line + 1 if mark else 1
        raise BadSkill(f"The header is not valid YAML. {mend}", line=line) from None
    if not isinstance(header, dict):
        raise BadSkill("The header is not a mapping. Write one `name: value` on each line.")
    if not parts[2].strip():
        raise BadSkill("There are no instructions. Write them below the second ---.")
    return header, parts[2].strip()


def _manifest(content: bytes) -> dict[str, Any]:
    if len(content) > _LONGEST_HEADER:  # What it requires goes into the log of every run.
        raise BadSkill(f"It is over {_LONGEST_HEADER:,} bytes. Shorten it.", MANIFEST_FILE)
    try:
        return msgspec.json.decode(content.decode("utf-8-sig"), type=dict[str, Any])
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise BadSkill("This is not one JSON object in UTF-8. Mend it.", MANIFEST_FILE) from None


def _field(header: dict[str, Any], field: str) -> str:
    (pattern, rule), value = _RULES[field], header.get(field)
    text = " ".join(value.split()) if isinstance(value, str) else ""
    if not re.fullmatch(pattern, text) or re.search("[\0\ud800-\udfff]", text):
        raise BadSkill(f"`{field}` is missing or not allowed. Write {rule}.")
    return text


def _requirements(value: Any) -> _Requires:
    try:
        requires = msgspec.convert(value, _Requires)
    except (msgspec.ValidationError, UnicodeError):
        requires = None
    if (
        requires is None
        or not all(re.fullmatch(r"[\w-]+\.[\w.-]+", key, re.ASCII) for key in requires.tools)
        or not all(re.fullmatch(REFERENCE, name) for name in requires.skills)
    ):
        example = "{tools: [shop.refund], skills: [house-style]}"
        raise BadSkill(f"`requires` is not understood. Write it as in {example}.")
    if brought := set(requires.tools) & set(SKILL_TOOLS):
        raise BadSkill(f"`{min(brought)}` comes with skills. Remove it from `requires`.")
    return requires
