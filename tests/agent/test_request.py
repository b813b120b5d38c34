import json

import pytest

from agent_server.context.conversations import Conversation
from agent_server.context.request import build_request
from agent_server.context.room import UNTRIED, Allowance
from backstay.internal.store.v1.changes_pb2 import Lease
from backstay.internal.store.v1.directory_pb2 import ReadDirectoryResponse
from backstay.shared.asking.attempts import TurnTooLong
from backstay.shared.guard import Guard
from backstay.shared.release import Deployment, Operation, Release
from backstay.shared.runner.engine import ActiveRun
from tests.agent.events import history_of, started, turn_of

OPERATION = Operation(key="shop.chat", permission="shop.chat", instructions="Help.", route="fast")
RELEASE = Release(operations={OPERATION.key: OPERATION})


def build(message="Hi", allowance=UNTRIED, **parameters):
    """A request for a window of 10,000 tokens, in a session that is far longer."""
    guard = Guard()
    guard.learn([ReadDirectoryResponse(revision=1, release_digest="digest")], RELEASE)
    run = ActiveRun(Lease(), None, None, RELEASE, OPERATION, None, None)
    conversation = Conversation(history_of(["x" * 100] * 400)[0], turn_of(started(message)))
    deployment = Deployment(
        name="main", endpoint="", model="small", context_tokens=10_000, parameters=parameters
    )
    return build_request(run, conversation, guard, deployment, "step-1", allowance)


@pytest.mark.parametrize(
    ("parameters", "prompt_tokens"),
    [
        ({}, 7500),
        ({"max_tokens": 100}, 9900),
        ({"max_completion_tokens": 4500}, 5500),
        ({"max_tokens": 10_000}, 5000),
        ({"max_tokens": -1}, 7500),
    ],
)
def test_history_fills_what_the_answer_leaves(parameters, prompt_tokens):
    request = build(**parameters)

    assert 0.74 < len(request.body) / (3 * prompt_tokens) < 1.01
    assert request.record.egress.request_bytes == len(request.body)


def test_a_request_that_was_too_long_is_followed_by_one_with_half_its_history():
    whole, bare = build(), build(allowance=Allowance(history_bytes=0))

    assert whole.smaller == Allowance((len(whole.body) - len(bare.body)) // 2)
    assert bare.smaller is None
    assert bare.record.context.turns_left_out == 400


def test_a_turn_that_may_fit_is_sent_alone_and_one_that_cannot_is_not():
    messages = json.loads(build("x" * 90_000).body)["messages"]
    assert [message["role"] for message in messages] == ["system", "user"]

    with pytest.raises(TurnTooLong, match="'main'"):
        build("x" * 100_000)
