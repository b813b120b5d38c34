from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.errors import BackstayError
from speech_service.dictation.draft import Conflict, Draft, Patch


def applied(text, patch):
    units = text.encode("utf-16-le")
    before, after = units[: 2 * patch.start], units[2 * patch.end :]
    return before.decode("utf-16-le") + patch.text + after.decode("utf-16-le")


class Wire:
    """A draft and a client, with messages under way in both directions."""

    def __init__(self):
        self.draft, self.down, self.up = Draft(), deque(), deque()
        self.text, self.revision, self.edits = "", 0, 0

    def type(self, start, end, text):
        self.text = self.text[:start] + text + self.text[end:]
        self.edits += 1
        self.up.append((self.revision, self.text))

    def receive(self):
        patch = self.down.popleft()
        if isinstance(patch, Patch) and patch.edits == self.edits:
            assert patch.revision > self.revision
            before = self.text
            self.text, self.revision = applied(before, patch), patch.revision
            return before
        return None

    def deliver(self):
        self.down += self.draft.edit(*self.up.popleft())


STEPS = st.tuples(
    st.sampled_from(["add", "add", "rewrite", "tidy", "type", "deliver", "receive", "receive"]),
    st.integers(0, 60),
    st.integers(0, 3),
)


@given(st.lists(STEPS, max_size=60))
def test_both_sides_agree_and_no_patch_touches_what_the_user_typed(steps):
    wire, added, deleted = Wire(), 0, False

    def receive():
        if (before := wire.receive()) is not None:
            assert wire.text.count("😀") == before.count("😀")

    for step, place, size in steps:
        if step == "add":
            added += 1
            wire.down.append(wire.draft.add(str(added), f"raw<{added}>", settled=size == 0))
        elif step == "rewrite" and added:
            number = place % added + 1
            wire.down.append(wire.draft.rewrite((str(number),), f"Neat<{number}>."))
        elif step == "tidy" and (ids := wire.draft.latest(place)[0]):
            wire.down.append(wire.draft.rewrite(ids, "".join(f"<{each}>" for each in ids)))
        elif step == "type":
            start, deleted = place % (len(wire.text) + 1), deleted or size == 3
            wire.type(start, start + 2 * (size == 3), "😀")
        elif step == "deliver" and wire.up:
            wire.deliver()
        elif step == "receive" and wire.down:
            receive()
    while wire.up:
        wire.deliver()
    while wire.down:
        receive()

    assert wire.text == wire.draft.text
    if not deleted:
        spoken = wire.text.replace("😀", "")
        assert [spoken.count(f"<{number + 1}>") for number in range(added)] == [1] * added


def test_a_rewrite_that_crosses_an_edit_of_its_segment_is_given_up():
    wire = Wire()
    wire.down += [wire.draft.add("1", "um call Bob"), wire.draft.add("2", "uh at noon")]
    wire.receive(), wire.receive()
    wire.down += [wire.draft.rewrite(("1",), "Call Bob"), wire.draft.rewrite(("2",), "at noon.")]
    wire.type(8, 9, "R")
    wire.deliver()
    assert Conflict("1") in wire.down
    while wire.down:
        wire.receive()
    assert wire.text == wire.draft.text == "um call Rob at noon."


def test_chinese_is_joined_without_spaces():
    draft = Draft()
    draft.add("1", "你好。"), draft.add("2", "再见")
    assert draft.latest(100) == (("1", "2"), "你好。再见")


def test_an_edit_of_a_revision_that_never_was_is_refused():
    with pytest.raises(BackstayError, match="revision 7"):
        Draft().edit(7, "text")
