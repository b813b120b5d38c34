"""One active run to a session: queue, reject and interrupt."""

from concurrent.futures import ThreadPoolExecutor

from backstay.shared.limits import MAX_QUEUED_RUNS_PER_SESSION
from tests.support.api import refusal
from tests.support.runs import answered, conversation, held_run, next_turn, outline
from tests.support.scripted_model import says


def test_queued_runs_wait_their_turn_and_see_the_answers_before_them(member, model):
    first = held_run(member, model, sessionId=member.new_session())
    scripts = [model.script(says(text)) for text in ("B", "C")]
    second, third = (member.start(each.tag, sessionId=first.session_id) for each in scripts)

    assert "blockedBy" not in first.created
    assert [run.created["blockedBy"] for run in (second, third)] == [first.id, second.id]
    assert (third.state()["status"], third.state()["blockedBy"]) == ("accepted", second.id)
    with third.stream() as waiting:
        assert not scripts[0].requests
        first.gate.set()
        assert outline(list(waiting)) == ["run.started", *answered("C")]

    assert "blockedBy" not in third.state()
    assert conversation(scripts[1].requests[0]) == [
        *(("user", first.script.tag), ("assistant", "One, two.")),
        *(("user", scripts[0].tag), ("assistant", "B")),
        ("user", scripts[1].tag),
    ]


def test_runs_sent_together_take_turns_in_the_order_that_they_were_accepted(member, model):
    first = held_run(member, model)

    def send(number):
        return member.start(model.script(says(str(number))).tag, sessionId=first.session_id)

    with ThreadPoolExecutor(10) as pool:
        behind = {run.created["blockedBy"]: run for run in pool.map(send, range(10))}
    first.gate.set()

    queue = [first]
    while behind:
        queue.append(behind.pop(queue[-1].id))
    sequences = [event["sequence"] for run in queue for event in run.events()]
    assert sequences == sorted(sequences)
    answers = [text for role, text in next_turn(first, model) if role == "assistant"]
    assert answers == [run.result()["output"]["text"] for run in queue]
    assert len(answers) == 11


def test_reject_refuses_while_the_session_is_busy_and_keeps_the_key_free(member, model):
    first = held_run(member, model)
    request = {"sessionId": first.session_id, "ifBusy": "reject", "key": "second"}
    script = model.script(says("B"))

    response = member.submit(script.tag, **request)

    assert refusal(response) == (409, "RUN_CONFLICT")
    assert response.json()["error"]["retryable"]
    first.gate.set()
    assert first.result()["status"] == "completed"
    assert member.start(script.tag, **request).result()["output"] == {"text": "B"}


def test_interrupt_cancels_the_active_run_and_the_queue(member, model):
    first = held_run(member, model)
    queued = member.start("Never sent", sessionId=first.session_id)
    script = model.script(says("C"))

    urgent = member.start(script.tag, sessionId=first.session_id, ifBusy="interrupt")

    assert "blockedBy" not in urgent.created
    assert outline(urgent.events()) == ["run.started", *answered("C")]
    assert outline(first.events()) == [
        *("run.started", "output.delta step-1 One, ", "usage.reported step-1 unknown"),
        "run.cancelled interrupted",
    ]
    assert outline(queued.events()) == ["run.cancelled interrupted"]
    assert first.script.disconnected.wait(20)
    assert conversation(script.requests[0]) == [
        ("user", first.script.tag),
        ("assistant", "(That turn ended before I had answered.)"),
        ("user", script.tag),
    ]


def test_repeating_an_interrupt_cancels_nothing_more(member, model):
    request = {"sessionId": member.new_session(), "ifBusy": "interrupt", "key": "urgent"}
    urgent = held_run(member, model, **request)
    queued = member.start(model.script(says("B")).tag, sessionId=urgent.session_id)

    assert member.start(urgent.script.tag, **request).id == urgent.id

    urgent.gate.set()
    assert [run.result()["status"] for run in (urgent, queued)] == ["completed"] * 2


def test_interrupts_that_race_leave_a_session_that_strict_servers_accept(member, model):
    session_id = member.new_session()

    def send(_):
        script = model.script(says("Hi."))
        return script, member.start(script.tag, sessionId=session_id, ifBusy="interrupt")

    with ThreadPoolExecutor(4) as pool:
        scripts, runs = zip(*pool.map(send, range(24)), strict=True)

    endings = [outline(run.events())[-1] for run in runs]
    assert set(endings) <= {"run.completed", "run.cancelled interrupted"}
    assert not any(script.refusals for script in scripts)
    earlier = next_turn(runs[0], model)
    assert sorted(text for _, text in earlier[::2]) == sorted(script.tag for script in scripts)
    assert earlier.count(("assistant", "Hi.")) == endings.count("run.completed")


def test_the_queue_has_a_limit(member, model):
    first = held_run(member, model)
    session = {"sessionId": first.session_id}
    queued = [member.start("Wait", **session) for _ in range(MAX_QUEUED_RUNS_PER_SESSION)]

    assert refusal(member.submit("One too many", **session)) == (429, "RATE_LIMITED")

    queued[0].cancel()
    assert member.start("Room again", **session).created["blockedBy"] == queued[-1].id
    urgent = member.start(model.script(says("Hi.")).tag, ifBusy="interrupt", **session)
    assert urgent.result()["status"] == "completed"
    assert {run.state()["status"] for run in (first, *queued)} == {"cancelled"}


def test_a_queued_run_is_judged_again_when_its_turn_comes(mesh, member, model):
    first, script = held_run(member, model), model.script(says("B"))
    queued = member.start(script.tag, sessionId=first.session_id)

    mesh.admin.set_roles(member)
    first.gate.set()

    assert outline(queued.events()) == ["run.started", "run.failed FORBIDDEN"]
    assert not script.requests
