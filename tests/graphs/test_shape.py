"""Temporal's interpreter has only a graph's shape, and hears the log's facts in another order."""

from hypothesis import given
from hypothesis import strategies as st

from agent_server.workflows.temporal.messages import CONVERTER, MOST_BYTES, Course, to_payload
from agent_server.workflows.temporal.shape import shape_of
from backstay.shared.limits import MAX_WORKFLOW_NODES
from backstay.shared.workflows.interpreter import Interpreter, State
from backstay.shared.workflows.messages import Done, Failed, Sleep
from tests.graphs.test_interpreter import chain, random_graph


def carried(graph):
    payload = to_payload(Course("", "", shape_of(graph)))
    assert len(payload.data) <= MOST_BYTES
    return CONVERTER.payload_converter.from_payload(payload, Course).shape


@given(st.randoms(use_true_random=True))
def test_it_asks_for_all_that_the_log_needs_and_ends_with_it(random):
    graph, facts = random_graph(random), {}
    log, temporal = Interpreter(graph), Interpreter(carried(graph))
    assert log.start() == temporal.start()
    while asked := temporal.pending():
        request = random.choice(
            [each for each in asked if each.id in facts or each in log.pending()]
        )
        if request.id in facts:
            temporal.apply(facts[request.id])
            continue
        facts[request.id] = Done(request.id, random.random() < 0.5, random.randrange(4))
        if not isinstance(request, Sleep) and random.random() < 0.1:
            facts[request.id] = Failed(request.id, "")
        log.apply(facts[request.id])

    assert log.state == State()


def test_the_longest_chain_fits_a_payload():
    graph = chain(MAX_WORKFLOW_NODES)

    assert carried(graph).incoming == graph.incoming
