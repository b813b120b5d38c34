"""The skills of one run. The agent server offers by this, and the tool host enforces by it."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from backstay.internal.store.v1.log_pb2 import Carried, Delegation, SkillCard
from backstay.shared.delegation import leaves_tool
from backstay.shared.guard import Guard
from backstay.shared.release import (
    ACTIVATE_SKILL,
    READ_SKILL_FILE,
    RUN_SKILL_SCRIPT,
    Release,
    Skill,
    Tool,
)


class Shelf:
    def __init__(
        self,
        guard: Guard,
        pinned: Release,
        operation_key: str,
        actor_id: str,
        delegation: Delegation,
        carried: Carried,
    ) -> None:
        self._guard, self._pinned = guard, pinned
        self._actor_id, self._delegation = actor_id, delegation
        self._current = guard.release.operations[operation_key]
        own = (pinned.skills[key] for key in pinned.operations[operation_key].skills)
        uploaded = map(skill_of, carried.uploaded_skills)
        self._skills = {skill.name: skill for skill in (*uploaded, *own)}
        self._active = set(carried.active_skills)

    def offered(self) -> dict[str, Skill]:
        """Those of which the actor may use all that they require."""
        usable = {name: each for name, each in self._skills.items() if self._may_use(each)}
        while unmet := [name for name, each in usable.items() if each.lacks(usable.values())]:
            for name in unmet:
                del usable[name]
        return usable

    def active(self) -> dict[str, Skill]:
        return {name: each for name, each in self.offered().items() if name in self._active}

    def to_activate(self, name: str) -> list[Skill]:
        """It, and all that it requires."""
        names = [name]
        for each in names:
            required = (other.partition("@")[0] for other in self._skills[each].skills)
            names += (other for other in required if other not in names)
        return [self._skills[each] for each in names if each == name or each not in self._active]

    def locks(self, tool_key: str) -> list[str]:
        """The skills of which one has to be activated first. No upload opens the project's lock."""
        naming = [each for each in self._skills.values() if tool_key in each.tools]
        names = [each.name for each in [each for each in naming if not each.skill_id] or naming]
        return names if self._active.isdisjoint(names) else []

    def shown(self, tools: Iterable[Tool], *, listed_once: bool) -> Iterator[Tool]:
        """Those that are of use now, with the cards in the one that activates.

        An external engine reads the list once a turn, so it is also shown what may be unlocked.
        """
        offered = self.offered()
        within_reach = (offered if listed_once else self.active()).values()
        of_use = {
            ACTIVATE_SKILL: bool(offered),
            READ_SKILL_FILE: any(each.files or each.skill_id for each in within_reach),
            RUN_SKILL_SCRIPT: any(each.scripts for each in within_reach),
        }
        for tool in tools:
            if not of_use.get(tool.key, True):
                continue
            if tool.key == ACTIVATE_SKILL:
                cards = "".join(f"\n- {each.name}: {each.description}" for each in offered.values())
                yield replace(tool, description=f"{tool.description}\n\nThe skills:{cards}")
            elif not self.locks(tool.key):
                yield tool
            elif listed_once and (advice := self.how_to_unlock(tool.key)):
                yield replace(tool, description=f"{tool.description}\n\n{advice}")

    def how_to_unlock(self, tool_key: str) -> str | None:
        offered = self.offered()
        names = " or ".join(name for name in self.locks(tool_key) if name in offered)
        return f"Activate the skill {names} first." if names else None

    def _may_use(self, skill: Skill) -> bool:
        """As with a tool, the current release has to list it too."""
        listed = self._current.uploaded_skills if skill.skill_id else self._current.skills
        operation = self._pinned.operations[self._current.key]
        return any(each.partition("@")[0] in (skill.name, "*") for each in listed) and all(
            key in operation.tools
            and self._guard.allows_tool(self._actor_id, self._current, key, self._pinned)
            and leaves_tool(self._delegation, key)
            for key in skill.tools
        )


def skill_of(card: SkillCard) -> Skill:
    return Skill(
        name=card.name,
        version=card.version,
        description=card.description,
        tools=tuple(card.tools),
        skills=tuple(card.skills),
        skill_id=card.skill_id,
    )
