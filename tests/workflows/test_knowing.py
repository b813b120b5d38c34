"""The nodes for knowledge, memory and summaries, and how forgetting reaches what they gave."""

import uuid

import pytest

from tests.knowledge.support import Shelf
from tests.support.api import answer
from tests.support.runs import conversation, next_turn
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually
from tests.workflows.watching import failure, send, start, steps, value

RULE = "Refunds take nine days."
MEMORIES = "/api/agent/memories"


@pytest.fixture
def shelf(backend):
    with backend.admin.new_actor("member", "librarian", tenant=uuid.uuid4().hex) as api:
        shelf = Shelf(api, "flows.manuals")
        shelf.rule = shelf.ready(shelf.add("refunds.txt", text=RULE))
        yield shelf


def forget_the_rule(shelf):
    assert shelf.api.delete(shelf.at(shelf.rule)).is_success


def remembered(api):
    return [each["text"] for each in answer(api.get(MEMORIES))["memories"]]


def follow(run, name):
    return run.api.start({}, f"flows.{name}", sessionId=run.session_id)


def test_retrieved_passages_reach_a_model_and_become_citations(shelf, model):
    (passage,) = value(start(shelf.api, "find", a="refunds"))
    assert (passage["text"], passage["title"]) == (RULE, "refunds.txt")

    script = model.script(says(f"Nine [{passage['id']}]."))
    run = start(shelf.api, "cite", a="refunds", b=script.tag)

    assert steps(run) == dict.fromkeys(["found", "one", "done"], "completed")
    assert RULE in conversation(script.requests[0])[0][1]
    (citation,) = run.result()["citations"]
    assert (citation["id"], citation["cited"]) == (passage["id"], True)

    forget_the_rule(shelf)
    eventually(lambda: not run.result()["citations"][0].get("title"))
    assert value(start(shelf.api, "find", a="refunds")) == []


def test_a_base_that_the_caller_may_not_read_gives_nothing(backend, shelf):
    tenant = answer(backend.admin.get(f"/api/admin/actors/{shelf.api.actor_id}"))["tenant"]
    with backend.admin.new_actor("member", tenant=tenant) as colleague:
        assert value(start(colleague, "find", a="refunds")) == []


def test_what_one_run_remembers_only_its_actor_recalls(backend, owner):
    assert value(start(owner, "remember", a="Likes green tea.")) == "Saved."
    assert value(start(owner, "remember", a="Likes green tea.")) == "It was already known."
    value(start(owner, "note", a="Wants tea today."))

    (recalled,) = value(start(owner, "recall", a="tea"))
    assert "Likes green tea." in recalled
    with backend.admin.new_actor("member") as other:
        assert value(start(other, "recall", a="tea")) == []


def test_the_data_policy_binds_what_is_remembered(owner):
    assert failure(start(owner, "guarded", a="ghp_" + "a1B2" * 9)) == "EGRESS_REFUSED"
    assert remembered(owner) == []


def test_a_deleted_memory_reaches_no_later_model(owner, model):
    script = model.script(says("Hi"))
    value(start(owner, "remember", a=f"Likes green tea. {script.tag}"))
    run = start(owner, "recall_later", a="tea")
    run.wait_for("node.waiting")
    (memory,) = answer(owner.get(MEMORIES))["memories"]
    assert owner.delete(f"{MEMORIES}/{memory['memoryId']}").is_success
    answer(send(run, "go"))

    assert (failure(run), script.requests) == ("SOURCE_WITHDRAWN", [])


def test_a_memory_goes_with_the_document_that_it_came_from(shelf):
    early, late = (start(shelf.api, "learn", a="refunds") for _ in range(2))
    late.wait_for("node.waiting")
    answer(send(early, "go"))
    value(early)
    assert remembered(shelf.api) == [RULE]

    forget_the_rule(shelf)
    answer(send(late, "go"))

    assert failure(late) in ("TOOL_FAILED", "SOURCE_WITHDRAWN")  # The second once it is erased.
    assert remembered(shelf.api) == []


def test_a_summary_stands_for_the_earlier_turns(owner, model):
    assert value(start(owner, "compact")) == ""
    script = model.script(says("Hello."), says("They greeted."))
    first = owner.start(script.tag, "flows.chat")
    first.events()

    assert value(follow(first, "compact")) == "They greeted."
    assert conversation(script.requests[1])[:2] == [("user", script.tag), ("assistant", "Hello.")]
    assert remembered(owner) == ["They greeted."]
    shown = str(next_turn(first, model, "flows.chat"))
    assert "They greeted." in shown
    assert "Hello." not in shown


def test_a_summary_that_cannot_be_had_fails_its_node(owner, model):
    first = owner.start(model.script(says("Hello."), calls(("probe.echo", {}))).tag, "flows.chat")
    first.events()

    assert failure(follow(first, "compact")) == "OUTPUT_VALIDATION_FAILED"


def test_a_summary_goes_with_a_source_of_the_turns_before_it(shelf, model):
    script = model.script(says("Nine days."), says("It takes nine days."), says("They asked."))
    first = start(shelf.api, "cite", a="refunds", b=script.tag)
    value(first)
    run = follow(first, "compact_later")
    run.wait_for("node.waiting")
    forget_the_rule(shelf)
    answer(send(run, "go"))

    assert failure(run) == "SOURCE_WITHDRAWN"
    assert value(follow(first, "compact")) == "They asked."
    assert "ine days" not in str(script.requests[2])
