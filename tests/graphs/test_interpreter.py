"""The interpreter, over random graphs, outcomes and orders."""

import sys
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.shared.project.problems import Problems
from backstay.shared.project.workflows.structure import check_structure
from backstay.shared.workflows.addresses import node_at
from backstay.shared.workflows.graph import (
    Condition,
    Each,
    Final,
    Graph,
    Join,
    Loop,
    Parallel,
    Retry,
    Subgraph,
    ToolCall,
)
from backstay.shared.workflows.interpreter import Interpreter, State
from backstay.shared.workflows.messages import Cancel, Complete, Done, Execute, Fail, Failed, Sleep
from backstay.shared.workflows.values import Values

POLICIES = ["fail", "skip", Retry(retry=2), Retry(retry=1, backoff_seconds=0, then="skip")]
END = Final(output=1)


def random_graph(random, depth=0):
    """Edges lead anywhere ahead, so branches cross as they like. It is one that passes checks."""
    size, nodes, reached = random.randint(1, 7), {}, {0}
    for position in range(size):
        if position not in reached:
            continue
        ahead = [random.randint(position + 1, size) for _ in range(2)]
        one, other = (f"n{each}" for each in ahead)
        usual = {"next": one, "on_failure": random.choice(POLICIES)}
        match random.randrange(9 if depth < 2 else 6):
            case 0:
                node = Condition(test=True, then=one, else_=other)
            case 1 | 2:
                node = Parallel(next=tuple({one: None, other: None}))
            case 3:
                node = random.choice([Join(next=one), END])
            case 4 | 5:
                node = ToolCall(tool="t", **usual)
            case 6:
                node = Subgraph(body=random_graph(random, depth + 1), **usual)
            case 7:
                node = Loop(body=random_graph(random, depth + 1), max_rounds=2, **usual)
            case _:
                node = Each(body=random_graph(random, depth + 1), over=[], max_parallel=2, **usual)
        nodes[f"n{position}"] = node
        reached |= {int(name[1:]) for name in node.successors}
    graph = Graph(start="n0", nodes=nodes | ({f"n{size}": END} if size in reached else {}))
    problems = Problems(Path())
    return graph if check_structure(graph, problems.place("m")) else random_graph(random, depth)


@given(st.randoms(use_true_random=True))
def test_every_run_ends_once_and_replays_to_the_same_state(random):
    graph = random_graph(random)
    live, restored = Interpreter(graph), Interpreter(graph)
    commands, awaited, issued, facts = live.start(), {}, set(), []
    restored.start()
    while True:
        for command in commands:
            if isinstance(command, Cancel):
                del awaited[command.id]
            elif not isinstance(command, Complete | Fail):
                assert command.id not in issued
                issued.add(command.id)
                awaited[command.id] = command
        assert {each.id for each in live.pending()} == awaited.keys()
        if not awaited:
            break
        assert not any(isinstance(each, Complete | Fail) for each in commands)
        command = awaited.pop(random.choice(list(awaited)))
        fact = Done(command.id, random.random() < 0.5, random.randrange(4))
        if not isinstance(command, Sleep) and random.random() < 0.1:
            fact = Failed(command.id, "TOOL_FAILED")
        facts.append(fact)
        commands = live.apply(fact)
        assert live.apply(random.choice(facts)) == []
        if isinstance(fact, Done) and node_at(graph, fact.id) is END:
            assert not any(isinstance(each, Cancel) for each in commands)

        stored = msgspec.json.decode(msgspec.json.encode(restored.state), type=State)
        restored = Interpreter(graph, stored)
        assert (restored.apply(fact), restored.state) == (commands, live.state)

    assert isinstance(commands[-1], Complete | Fail)
    assert live.state == State()


def run(graph, given_input=None):
    """A tool gives its arguments back, and the newest command is answered first."""
    interpreter, values = Interpreter(graph), Values(graph, given_input, None)
    stack, most_open = interpreter.start(), 0
    while not isinstance(command := stack.pop(), Complete):
        most_open = max(most_open, len(stack) + 1)
        if isinstance(command, Execute):
            fact, value = Done(command.id), values.evaluate(command.id)["arguments"]
        else:
            fact, value = values.compute(command.id)
        values.record(command.id, value)
        stack += interpreter.apply(fact)
    return values.output, most_open


def chain(size):
    nodes = {
        f"n{at}": ToolCall(tool="t", arguments=f"nodes.n{at - 1}" if at else 1, next=f"n{at + 1}")
        for at in range(size)
    }
    return Graph(start="n0", nodes=nodes | {f"n{size}": END})


def fan(size):
    nodes = {f"n{at}": ToolCall(tool="t", next="z") for at in range(size)}
    return Graph(start="a", nodes=nodes | {"a": Parallel(next=tuple(nodes)), "z": END})


def each(size):
    call = ToolCall(tool="t", arguments="item * 2", next="z")
    body = Graph(start="b", nodes={"b": call, "z": Final(output="nodes.b")})
    node = Each(over=list(range(size)), max_items=size, max_parallel=3, body=body, next="z")
    return Graph(start="a", nodes={"a": node, "z": Final(output="nodes.a")})


def lines_run(graph):
    run(graph)  # Which fills the caches.
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        run(graph)
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("shape", [chain, fan, each])
def test_work_grows_as_the_graph_does(shape):
    assert lines_run(shape(1000)) < 11 * lines_run(shape(100))


def test_an_each_keeps_its_order_and_its_limit():
    assert run(each(10)) == ([2 * number for number in range(10)], 3)


def test_a_join_does_not_wait_for_the_branch_left_aside():
    nodes = {
        "a": Condition(test="input", then="yes", else_="no"),
        "yes": ToolCall(tool="t", next="both"),
        "no": ToolCall(tool="t", next="both"),
        "both": Join(next="z"),
        "z": Final(output=["has(nodes.yes)", "has(nodes.no)"]),
    }

    assert run(Graph(start="a", nodes=nodes), False)[0] == [False, True]


def test_retries_back_off_and_then_give_up():
    call = ToolCall(tool="t", next="z", on_failure=Retry(retry=2, backoff_seconds=3))
    interpreter = Interpreter(Graph(start="a", nodes={"a": call, "z": END}))
    commands = interpreter.start()
    while not isinstance(last := commands[-1], Fail):
        fact = Done(last.id) if isinstance(last, Sleep) else Failed(last.id, "X")
        commands = commands + interpreter.apply(fact)

    assert commands == [
        *(Execute("a"), Sleep("a~2:backoff", 3), Execute("a~2"), Sleep("a~3:backoff", 6)),
        *(Execute("a~3"), Fail("a~3", "X")),
    ]
