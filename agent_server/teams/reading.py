"""Text on its way from one member to another, which keeps its data policy and its sources."""

from collections.abc import Iterable
from typing import Any

import msgspec

from agent_server.context.withholding import still_valid
from agent_server.teams.tools import members_of
from backstay.internal.store.v1.log_pb2 import Passage, SourceUse, TeamPosted, ToolResult
from backstay.shared.guard import Guard
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Findings, Screen
from backstay.shared.tasks import patiently

_PAGE_CHARACTERS = 40_000
_WITHDRAWN = "(This is left out, since a source that it may repeat has been withdrawn.)"
_REFUSED = "(This is left out under its author's data policy.)"


def _keyed(uses: Iterable[SourceUse]) -> dict[bytes, SourceUse]:
    return {use.SerializeToString(): use for use in uses}


class Reading:
    """One result for a member's model. It brings the sources of all that was put in it."""

    def __init__(self, run: ActiveRun, guard: Guard) -> None:
        self.result = ToolResult(is_json=True)
        self._run = run
        self._guard = guard
        self._members = members_of(run)
        self._own = run.screen_under(guard)
        self._valid: set[bytes] = set()
        self._uses: dict[bytes, SourceUse] = {}
        self._characters = 0

    @classmethod
    async def of(cls, run: ActiveRun, posts: Iterable[TeamPosted] = ()) -> "Reading":
        reading = cls(run, await patiently(run.directory.refresh))
        await reading.vouch_for(posts)
        return reading

    @property
    def is_full(self) -> bool:
        return self._characters >= _PAGE_CHARACTERS

    async def vouch_for(self, posts: Iterable[TeamPosted]) -> None:
        """A post with sources is left out unless it has been through here."""
        uses = _keyed(use for post in posts for use in post.uses)
        if passages := [Passage(use=use) for use in uses.values()]:
            self._valid.update(_keyed(each.use for each in await still_valid(self._run, passages)))

    def peek(self, post: TeamPosted, text: str) -> str:
        """What `take` would give for that text of the post."""
        if not self._valid.issuperset(_keyed(post.uses)):
            return _WITHDRAWN
        screen, findings = self._screen_of(post.author), Findings()
        text = screen.text("tool_results", text, findings)
        return _REFUSED if findings.refusal or screen.sensitive > self._own.sensitive else text

    def take(self, post: TeamPosted, text: str) -> str:
        shown = self.peek(post, text)
        if not is_left_out(shown):
            self._uses |= _keyed(post.uses)
        self._characters += len(shown)
        return shown

    def giving(self, value: Any) -> ToolResult:
        self.result.text = msgspec.json.encode(value).decode()
        self.result.uses.extend(self._uses.values())
        return self.result

    def _screen_of(self, author: str) -> Screen:
        """The reader's own is among them, since it has what the lead hands down to both."""
        screen, key = self._own, self._members[author].key
        for release in (self._run.release, self._guard.release):
            if operation := release.operations.get(key):
                screen = screen.stricter(Screen.of(release, operation))
        return screen.quoting("tool_results", ["earlier_output"])


def is_left_out(shown: str) -> bool:
    return shown is _WITHDRAWN or shown is _REFUSED
