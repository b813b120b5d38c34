"""Keeping within the window by truncation."""

from itertools import pairwise

from tests.context.support import (
    Chat,
    assert_rebuilds,
    contexts_of,
    parts,
    restart_agent_server,
    turns_left_out,
)
from tests.support.runs import tool_results
from tests.support.scripted_model import calls, fails, says

WINDOW_BYTES = 3 * 3000
TOO_LONG = fails(400, {"error": {"code": "context_length_exceeded", "message": "Too long."}})


def extends(before, after):
    return after.startswith(before.removesuffix(b"]}"))


def test_the_prefix_is_stable_also_on_a_replica_that_never_saw_the_session(mesh, member, model):
    chat = Chat(member, model)
    for _ in range(45):
        chat.turn("x" * 250)
    bodies = [script.bodies[0] for script in chat.scripts]
    assert 1 <= sum(not extends(*pair) for pair in pairwise(bodies)) <= 4
    assert max(map(len, bodies)) <= WINDOW_BYTES
    while extends(chat.scripts[-2].bodies[0], chat.scripts[-1].bodies[0]):
        chat.turn("x" * 250)
    # A replica that read this far back would refuse the session.
    mesh.sql(
        "UPDATE session_store.events SET kind = 'later' WHERE run_id = $1 AND kind = 'run_started'",
        chat.runs[0].id,
    )
    restart_agent_server(mesh)

    request = chat.turn("x" * 250)

    assert extends(chat.scripts[-2].bodies[0], chat.scripts[-1].bodies[0])
    (context,) = contexts_of(chat.runs[-1])
    shown = parts(context, "history")[0]["turns"]
    assert shown == len(request["messages"]) // 2 - 1
    assert turns_left_out(context) == {"window": len(chat.runs) - 1 - shown}
    assert_rebuilds(chat.runs[-1], context, request)


def test_an_over_large_turn_is_abridged_and_the_turns_before_it_stay(member, model):
    chat = Chat(member, model)
    chat.turn("My name is Ada.")
    assert "Ada" not in str(chat.turn("x" * 20_000))

    request = chat.turn("What is my name?")

    texts = [each["content"] for each in request["messages"]]
    assert "Ada" in texts[1]
    assert texts[3].endswith("x (cut short)")
    (context,) = contexts_of(chat.runs[-1])
    assert [(each["id"], each["cutShort"]) for each in parts(context, "turn")] == [
        (chat.runs[1].id, True)
    ]
    assert_rebuilds(chat.runs[-1], context, request)


def test_a_turn_is_abridged_for_as_long_as_a_large_message_leaves_it_no_room(member, model):
    chat = Chat(member, model)
    chat.turn("My name is Ada.")
    chat.turn("x" * 5000)

    squeezed, roomy = chat.turn("y" * 4000), chat.turn("And now?")

    assert "Ada" in str(squeezed)
    assert "x (cut short)" in str(squeezed)
    assert "cut short" not in str(roomy)
    assert_rebuilds(chat.runs[2], contexts_of(chat.runs[2])[0], squeezed)


def test_a_long_tool_loop_sheds_its_oldest_results(member, model):
    chat = Chat(member, model)
    chat.turn("My name is Ada.")

    rounds = [calls(("desk__read", {"size": 1500 + number})) for number in range(12)]
    chat.turn("Read them all.", *rounds, says("Done."))

    script = chat.scripts[-1]
    assert max(map(len, script.bodies)) <= WINDOW_BYTES
    assert all("Ada" in str(request) for request in script.requests)
    results = tool_results(script.requests[-1])
    assert all(f"{1500 + number} bytes" in text for number, text in enumerate(results))
    cut = [text.endswith("(cut short)") for text in results]
    assert (len(cut), cut[0], cut[-1], cut) == (12, True, False, sorted(cut, reverse=True))
    context = contexts_of(chat.runs[-1])[-1]
    assert sum(each["cutShort"] for each in parts(context, "tool-result")) == sum(cut)
    assert len(parts(context, "tool-result")) == 12
    assert_rebuilds(chat.runs[-1], context, script.requests[-1])


def test_results_are_shed_when_the_provider_finds_the_turn_too_long(member, model):
    chat, read = Chat(member, model), ("desk__read", {"size": 2000})

    chat.turn("Read.", calls(read), calls(read), TOO_LONG, says("Done."))

    refused, taken = map(tool_results, chat.scripts[0].requests[2:])
    assert [len(each) > 2000 for each in refused + taken] == [True, True, False, True]
