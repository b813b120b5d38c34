"""What other protocols need of the API: a caller's own history, and sessions with a key."""

from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st
from msgspec.json import decode

from agent_server.context.caller_history import CallerHistory
from backstay.agent.v1.runs_pb2 import HistoryMessage
from backstay.shared.screening import USUAL_SCREEN
from tests.support.api import answer, refusal
from tests.support.scripted_model import says, why_refused

MESSAGES = st.builds(HistoryMessage, role=st.integers(1, 3), text=st.text(max_size=30))


@given(st.lists(MESSAGES), st.integers(-1, 600))
def test_any_history_fits_its_room_in_an_order_that_servers_take(messages, room):
    history = CallerHistory(messages, USUAL_SCREEN)
    shown = history.shown(history.left_out_to_fit(room))

    assert len(b",".join(shown)) <= max(room, 0)
    sent = [*decode(b"[%b]" % b",".join(shown)), {"role": "user", "content": "Now"}]
    assert why_refused({"messages": sent}) is None
    assert [each["role"] for each in sent[:-1]] == ["user", "assistant"] * len(shown)


def test_history_is_shown_in_its_run_alone_and_can_be_rebuilt(user, model):
    script = model.script(says("Blue."), says("Fine."))
    history = [{"role": "user", "text": "I like blue."}, {"role": "assistant", "text": "Good."}]
    run = user.start(f"What do I like? {script.tag}", key="k", history=history)
    run.result()
    user.start(f"And now? {script.tag}", sessionId=run.session_id).result()

    first, second = (request["messages"][1:] for request in script.requests)
    assert [each["content"] for each in first[:2]] == ["I like blue.", "Good."]
    assert second[0] == first[2]
    (context,) = answer(user.get(f"{run.path}/contexts"))["contexts"]
    assert "caller-history" in [source["kind"] for source in context["sources"]]
    rebuilt = answer(user.get(f"{run.path}/contexts/{context['contextId']}/messages"))
    assert rebuilt == {"messages": first, "exact": True}
    other = user.submit(f"What do I like? {script.tag}", key="k", history=history[:1])
    assert refusal(other) == (409, "RUN_CONFLICT")


def test_a_key_names_one_session_of_one_actor_until_it_is_deleted(site, user):
    def session(api):
        return answer(api.post("/api/agent/sessions", json={"key": "thread"}), 201)["sessionId"]

    with ThreadPoolExecutor(4) as pool:
        (first,) = set(pool.map(session, [user] * 4))
    with site.admin.new_actor("member") as other:
        assert session(other) != first
    answer(user.delete(f"/api/agent/sessions/{first}"))
    assert session(user) != first
    assert refusal(user.post("/api/agent/sessions", json={"key": ""})) == (400, "INVALID_INPUT")
