"""Knowledge bases, and conversations that a module keeps itself."""

import asyncio
from datetime import UTC, datetime

from backstay import ImportedMessage, ImportedPage, ImportedSession, Module

shelf = Module("shelf")

# The role `member` holds those that begin with `probe`.
MANUALS = shelf.knowledge_base("manuals", permission="probe.manuals")
FILES = shelf.knowledge_base("files", classification="sensitive")
shelf.knowledge_base("locked", scopes=["shelf"])

ASKING = {"route": "agent.fast", "permission": "probe.chat"}
shelf.operation("ask", knowledge=[MANUALS], max_passages=2, **ASKING)
shelf.operation("confide", knowledge=[MANUALS, FILES], classification="sensitive", **ASKING)
shelf.operation(
    "dig", knowledge=[MANUALS], retrieve=False, tools=["system.search_knowledge"], **ASKING
)


class Letters:
    def list(self, context, cursor, limit):
        return ImportedPage([self.get(context, f"letter of {context.actor_id}")])

    def get(self, context, session_id):
        """It trusts the id, so that only Backstay stands between one actor and another's."""
        then = datetime(2020, 1, 1, tzinfo=UTC)
        messages = [ImportedMessage("user", session_id, then)]
        return ImportedSession(session_id, session_id, then, then, messages)


shelf.imported_sessions("letters", Letters(), permission="probe.letters")


class Tickets:
    """Five of them. The name of the caller's tenant may end in a way to misbehave."""

    async def list(self, context, cursor, limit):
        fault, start = context.tenant.partition(".")[2], int(cursor or 0)
        if start and fault == "raises":
            raise ConnectionError("postgres://secret")
        if fault == "hangs":
            await asyncio.Event().wait()
        if fault == "circles":
            return ImportedPage([], str(start % 3 + 1))
        numbers = range(start, min(5, start + limit + (fault == "overfills")))
        sessions = [self._ticket(each, fault) for each in numbers]
        return ImportedPage(sessions, str(numbers.stop) if numbers.stop < 5 else None)

    def get(self, context, session_id):
        fault = context.tenant.partition(".")[2]
        return None if fault == "withdraws" else self._ticket(int(session_id[-1]), fault)

    def _ticket(self, number, fault):
        day = 1 + number if fault == "ascends" else 9 - number
        then = datetime(2020, 1, day, tzinfo=None if fault == "naive" else UTC)
        asked = ImportedMessage("system" if fault == "role" else "user", "Where is it?", then)
        told = ImportedMessage("assistant", "x" * 16_001 if fault == "long" else "Sent.", then)
        messages = [asked, told] * (33 if fault == "many" else 1)
        own_id = f"ticket-{0 if fault == 'repeats' else number}"
        return ImportedSession(own_id, f"Ticket {number}", then, then, messages)


shelf.imported_sessions("tickets", Tickets(), permission="probe.tickets", timeout_seconds=2)
