"""Whatever is written and read, in whatever order, nothing crosses tenants, actors or cases."""

import re
import uuid
from contextlib import ExitStack
from typing import NamedTuple

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.memory.users import MEMORIES, User, port, save, search

WRITES = {
    "saved": save,
    "noted": lambda text: save(text, "note"),
    "working": lambda text: port("save_working_context", text=text),
    "proposed": lambda text: port("propose", text=text, objects=["shared"]),
    "verified": lambda text: port("refer", text=text, to="shared"),
}


class Step(NamedTuple):
    actor: int  # The first two share a tenant.
    session: int
    operation: str
    case: str | None
    write: str

    @property
    def whole_case(self):
        return self.case and (self.operation.partition(".")[0], self.case)

    def may_see(self, written):
        return (
            self.actor == written.actor
            and written.whole_case in (None, self.whole_case)
            and (written.operation != "desk.private" or self.operation == "desk.private")
            and (written.write not in ("noted", "working") or self.session == written.session)
        )


STEPS = st.builds(
    Step,
    actor=st.sampled_from([0, 0, 0, 1, 2]),
    session=st.integers(0, 1),
    operation=st.sampled_from(["desk.chat", "desk.chat", "desk.private", "annex.chat"]),
    case=st.sampled_from(["A", "B", None]),
    write=st.sampled_from(sorted(WRITES)),
)


def marks(text):
    return {int(number) for number in re.findall(r"mark(\d+)x", str(text))}


@settings(max_examples=10, phases=[Phase.generate])  # Shrinking would take minutes.
@given(st.lists(STEPS, min_size=6, max_size=8))
def test_a_run_is_shown_all_that_is_its_own_and_nothing_else(mesh, model, steps):
    with ExitStack() as stack:
        users = [
            User(stack.enter_context(mesh.admin.new_actor("admin", tenant=tenant)), model)
            for tenant in ("default", "default", f"tenant-{uuid.uuid4().hex}")
        ]
        sessions = [[user.api.new_session() for _ in range(2)] for user in users]
        stored = set()

        for number, step in enumerate(steps):
            run = users[step.actor].turn(
                "Which tea?",
                search("tea"),
                WRITES[step.write](f"Tea mark{number}x"),
                operation=step.operation,
                case=step.case,
                session=sessions[step.actor][step.session],
            )

            assert marks(run.first) <= {n for n in range(number) if step.may_see(steps[n])}
            assert marks(run.results[0]) - {number} <= marks(run.first)
            lasting = {n for n in stored if steps[n].write not in ("noted", "working")}
            assert marks(run.first) >= {n for n in lasting if step.may_see(steps[n])}
            if step.case or step.write not in ("proposed", "verified"):
                stored.add(number)

        for actor, user in enumerate(users):
            own = {number for number in stored if steps[number].actor == actor}
            memories = user.memories()
            assert marks(list(memories)) == marks(user.found("tea")) == own
            for memory in memories.values():
                path = f"{MEMORIES}/{memory['memoryId']}"
                for other in (each.api for each in users if each is not user):
                    assert other.get(path).status_code == other.delete(path).status_code == 404
