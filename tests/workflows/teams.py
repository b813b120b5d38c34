"""The operations that delegate, and those that they delegate to."""

from tests.workflows.flows import (
    AT_ONCE,
    NUMBER,
    ask,
    chain,
    operation,
    signal,
    together,
    tool,
    within,
)


def child(key, given="input", **fields):
    return {"type": "subagent", "operation": key, "input": given, **fields}


def helper(message="input.a", **fields):
    return child("teams.helper", {"message": message}, **fields)


def for_each(node, **fields):
    body = chain("has(nodes.one)", one=node | {"on_failure": "skip"})
    return operation(chain("nodes.all", all=within("each", body, over="input.items")), **fields)


def direct(**fields):
    return {"route": "agent.fast", **fields}


MODULE = {
    "module": "teams",
    "operations": {
        "helper": direct(description="Helps.", tools=["probe.echo", "probe.notify"]),
        "plain": direct(route="agent.relayed"),
        "bare": direct(),
        "over_plain": operation(
            chain("nodes.one.text", one=child("teams.plain", {"message": "input.a"}))
        ),
        "counter": direct(output=NUMBER),
        "hand_over": operation(chain("nodes.one.text", one=helper())),
        "typed": operation(
            chain("nodes.one.n + 1", one=child("teams.counter", {"message": "input.a"}))
        ),
        "two_deep": operation(chain("nodes.one.value", one=child("teams.hand_over"))),
        "echo_only": operation(
            chain("nodes.one.value", one=child("teams.hand_over", tools=["probe.echo"]))
        ),
        "no_tools": operation(
            chain("nodes.one.text", one=helper(tools=["probe.echo"])), delegated_tools=[]
        ),
        "careful": operation(
            chain("nodes.one.value", one=child("teams.over_plain")),
            classification="sensitive",
            data_policy={"personal_data": "redact"},
        ),
        "endless": operation(chain(one=child("teams.endless"))),
        "idle": operation(chain("nodes.one", one=signal())),
        "over_idle": operation(chain("nodes.one.value", one=child("teams.idle"))),
        "far_over_idle": operation(chain("nodes.one.value", one=child("teams.over_idle"))),
        "hurried": operation(chain(one=child("teams.over_idle")), budget={"seconds": 1}),
        "impatient": operation(
            chain(
                "has(nodes.one)",
                one=child("teams.idle", budget={"seconds": 0.2}, on_failure="skip"),
            )
        ),
        "brief": operation(chain(one=helper()), timeout_seconds=2),
        "abandon": operation(
            chain(
                part=within(
                    "subgraph",
                    together(
                        one=child("teams.idle"), two=signal(output=NUMBER, timeout_seconds=0.5)
                    ),
                    on_failure="skip",
                ),
                after=signal("after"),
            )
        ),
        "shaky": operation(
            chain("nodes.one", one=tool("bench.flaky", key="input.key", failures=1))
        ),
        "shaky_letter": operation(
            chain(one=tool("bench.flaky_letter", key="input.key", failures=1))
        ),
        "over_shaky_letter": operation(chain(one=child("teams.shaky_letter"))),
        "retry": operation(chain("nodes.one.value", one=child("teams.shaky", on_failure=AT_ONCE))),
        "retry_letter": operation(chain(one=child("teams.over_shaky_letter", on_failure=AT_ONCE))),
        "retry_submitter": operation(
            chain(one=child("bench.submitter", {"message": "input.a"}, on_failure=AT_ONCE))
        ),
        "retry_around_submitter": operation(
            chain(
                part=within(
                    "subgraph",
                    together(
                        one=child("bench.lingerer", {"message": "input.key"}),
                        two=signal() | {"next": "three"},
                        three=tool("bench.flaky", key="input.key", failures=1),
                    ),
                    on_failure=AT_ONCE,
                )
            )
        ),
        "two_at_once": for_each(child("teams.idle", {}), budget={"parallel": 2}),
        "three_attempts": for_each(child("teams.hand_over", {"a": "item"}), budget={"attempts": 3}),
        "shares": for_each(helper("item", budget={"attempts": 2}), budget={"attempts": 3}),
        "two_children": for_each(helper("item"), budget={"children": 2}),
        "letters": for_each(child("flows.letter", {"key": "item"})),
        "few_tokens": operation(
            chain(one=ask(), two=child("teams.bare", {"message": "input.a"})),
            budget={"tokens": 200},
        ),
        "one_call": direct(tools=["probe.echo"], budget={"tool_calls": 1}),
        "cheap": direct(route="agent.priced", budget={"cost": 0.05}),
        "unpriced": direct(budget={"cost": 5}),
        "reader": operation(chain("nodes.one", one=tool("bench.read", note="input.note"))),
        "reads_below": operation(
            chain(one=child("teams.reader"), pause=signal(), two=ask("{{ nodes.one.value.says }}"))
        ),
        "late_talker": operation(chain(pause=signal(), one=ask())),
        "reads_above": operation(
            chain(
                read=tool("bench.read", note="input.note"),
                one=child("teams.late_talker", {"a": "nodes.read.says"}),
            )
        ),
        "briefs": operation(
            chain(
                read=tool("bench.read", note="input.note"), one=helper("input.a + nodes.read.says")
            )
        ),
        "chief": direct(subagents=["teams.helper", "teams.idle"]),
        "supervisor": {
            "route": "agent.fast",
            "workflow": {
                "pattern": "supervisor",
                "workers": {
                    "clerk": {
                        "instructions": "Looks things up.",
                        "operation": "teams.helper",
                        "budget": {"attempts": 2},
                    }
                },
            },
        },
    },
}
