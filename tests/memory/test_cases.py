"""The modules' port, their adapters, and memory that belongs to a case."""

import uuid

import pytest

from tests.memory.users import User, port, save, search
from tests.support.api import answer
from tests.support.waiting import eventually

CLAIM = "The roof leaked."


@pytest.fixture
def record():
    return uuid.uuid4().hex


@pytest.fixture
def adapter_says(probe_dir, record):
    return (probe_dir / f"record-{record}").write_text


@pytest.mark.parametrize("tool", ["desk__write", "desk__write_async"])
def test_the_port_fixes_the_module_and_its_objects(user, record, tool):
    run = user.turn("Hello.", port("propose", tool, text=CLAIM, objects=[record]), case="A")

    memory = user.read(*run.results)
    assert {name: memory[name] for name in ("kind", "review", "scope", "caseId", "module")} == {
        "kind": "case-candidate",
        "review": "pending",
        "scope": "case",
        "caseId": "A",
        "module": "desk",
    }
    assert {"kind": "desk.record", "id": record} in memory["sources"]
    assert f"Unverified claim: {CLAIM}" in user.turn("The roof?", case="A").shown


def test_hooks_write_too(user):
    user.turn("Hello.", operation="desk.hooked")
    user.turn("Hello.", operation="desk.hooked_async")

    assert {text: each.get("caseId") for text, each in user.memories().items()} == {
        "Noted by a blocking hook.": "A",
        "Noted by an async hook.": None,
    }


@pytest.mark.parametrize(
    ("case", "arguments", "cause"),
    [
        (None, {"objects": ["r"]}, "needs a case id"),
        ("A", {"objects": []}, "at least one object"),
        ("A", {"objects": ["r"], "case": "B"}, "only to the case of its run"),
        ("A", {"objects": ["r"], "ttl_seconds": -1}, "time to live"),
    ],
)
def test_a_bad_proposal_is_refused_with_its_cause(user, case, arguments, cause):
    (result,) = user.turn("Hello.", port("propose", text=CLAIM, **arguments), case=case).results

    assert cause in result
    assert user.memories() == {}


def test_a_verified_fact_is_shown_in_its_modules_present_words(user, record, adapter_says):
    (candidate,) = user.turn("Hi.", port("propose", text=CLAIM, objects=[record]), case="A").results
    (fact,) = user.turn("The roof?", port("refer", text=CLAIM, to=record), case="A").results
    adapter_says('"It leaked twice, in case CASE."')

    assert "Verified fact: It leaked twice, in case A." in user.turn("The roof?", case="A").shown
    assert [user.read(each)["kind"] for each in (candidate, fact)] == [
        "case-candidate",
        "verified-fact",
    ]


@pytest.mark.parametrize("verdict", ["false", "null", "1", "no JSON, so it raises"])
def test_the_adapter_is_asked_at_each_read(user, record, adapter_says, verdict):
    user.turn("Hello.", port("refer", text=CLAIM, to=record), case="A")
    user.turn("The roof?", save("The roof leaked in May."), case="A")

    adapter_says(verdict)
    assert "leaked" not in user.turn("The roof?", search("roof"), case="A").shown
    assert (user.memories(), user.found("roof")) == ({}, set())

    adapter_says("true")
    assert len(user.memories()) == 2


@pytest.mark.parametrize(("verdict", "stays"), [("false", False), ("no JSON, so it raises", True)])
def test_history_loses_what_an_adapter_refuses_but_not_to_an_outage(
    user, record, adapter_says, verdict, stays
):
    user.turn("Hello.", port("refer", text=CLAIM, to=record), case="A")
    session = user.turn("The roof?", search("roof"), case="A", reply="It leaked.").session_id

    adapter_says(verdict)

    assert ("leaked" in user.turn("And now?", case="A", session=session).shown) == stays


def test_without_an_adapter_case_memory_is_left_out_but_can_be_deleted(user, record):
    proposal = port("propose", "annex__write", text=CLAIM, objects=[record])
    (memory_id,) = user.turn("Hello.", proposal, operation="annex.chat", case="A").results

    assert "leaked" not in user.turn("The roof?", operation="annex.chat", case="A").shown
    user.delete(memory_id)


def test_a_rejected_candidate_leaves_context_and_stays_rejected(user, record):
    proposal = port("propose", text=CLAIM, objects=[record])
    (memory_id,) = user.turn("Hello.", proposal, case="A").results
    shown = user.turn("The roof?", case="A", reply="It leaked.")
    for tool, case in (("annex__write", "A"), ("desk__write", "B")):
        run = user.turn("Hello.", port("reject", tool, memory_id=memory_id), case=case)
        assert "no such candidate" in run.results[0]

    user.turn("Hello.", port("reject", memory_id=memory_id), case="A")

    assert user.turn("Hello.", proposal, case="A").results == [memory_id]
    assert user.read(memory_id)["review"] == "rejected"
    assert "leaked" not in user.turn("The roof?", case="A", session=shown.session_id).shown


@pytest.mark.parametrize(
    "following", [{"case": "B"}, {}, {"operation": "desk.plain"}], ids=["other", "none", "no hook"]
)
def test_history_does_not_carry_a_case_into_another(user, record, following):
    user.turn("Hello.", port("refer", text=CLAIM, to=record), case="A")
    session = user.turn("Hi.", search("roof"), case="A", reply="It leaked.").session_id
    assert "It leaked." in user.turn("And?", case="A", session=session).shown

    assert "leaked" not in user.turn("The roof?", session=session, **following).shown
    assert CLAIM in user.turn("The roof?", case="A", session=session).shown


def test_only_a_modules_preference_leaves_the_case_of_its_run(user):
    user.turn("Hi.", save("Likes tables."), port("save_preference", text="Likes maps."), case="A")

    shown = user.turn("Likes what?", case="B").shown

    assert ("Likes maps" in shown, "Likes tables" in shown) == (True, False)


def test_a_memory_goes_with_the_version_of_a_source_that_was_in_context(mesh, user, record):
    for version in "12":
        read = user.turn("Hello.", ("desk__read", {"record": record, "version": version}))
        user.turn("And?", save(f"Paint it, as of {version}."), session=read.session_id)

    user.turn("Hello.", ("desk__edit", {"record": record, "version": "1"}))

    assert user.memories().keys() == {"Paint it, as of 2."}
    eventually(lambda: user.rows_in(mesh) == 1)


def test_a_module_that_is_switched_off_vouches_for_nothing(mesh, model, record):
    with mesh.admin.new_actor("member", tenant=f"tenant-{record}") as api:
        user = User(api, model)
        user.turn("Hello.", port("refer", text=CLAIM, to=record), case="A")
        assert CLAIM in user.memories()

        switch = {"tenant": f"tenant-{record}", "enabled": False}
        answer(mesh.admin.put("/api/admin/features/desk", json=switch))

        eventually(lambda: user.memories() == {})
