"""The workflows under test. Each takes any object, and gives `{"value": ...}`."""

ANYTHING = {"type": "object"}
NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
AT_ONCE = {"retry": 2, "backoff_seconds": 0}


def tool(key, on_failure="fail", /, **arguments):
    return {"type": "tool", "tool": key, "arguments": arguments, "on_failure": on_failure}


def flaky(key, on_failure=AT_ONCE):
    return tool(key, on_failure, key="input.key", failures="input.failures")


def ask(prompt="{{ input.a }}", **fields):
    return {"type": "model", "route": "agent.fast", "prompt": prompt, **fields}


def approval(seconds=600, **fields):
    return {"type": "approval", "roles": ["reviewer"], "timeout_seconds": seconds, **fields}


def signal(name="go", **fields):
    return {"type": "wait", "signal": name, "timeout_seconds": 600, **fields}


def chain(value="null", **nodes):
    """One after another, unless a node says where it leads."""
    following = [*nodes, "done"][1:]
    linked = {
        name: {"next": onward} | node
        for (name, node), onward in zip(nodes.items(), following, strict=True)
    }
    done = {"type": "final", "output": {"value": value}}
    return {"start": next(iter(nodes)), "nodes": linked | {"done": done}}


def together(value="null", **nodes):
    first = [name for name in nodes if not any(n.get("next") == name for n in nodes.values())]
    branches = {name: {"next": "all"} | node for name, node in nodes.items()}
    return chain(value, fan={"type": "parallel", "next": first}, **branches, all={"type": "join"})


def within(kind, body, **fields):
    return {"type": kind, "body": body, **fields}


WORKFLOWS = {
    "say": chain("nodes.one.text", one=ask(instructions="Be {{ 'brief' }}.")),
    "pair": together(["nodes.one.text", "nodes.two.text"], one=ask(), two=ask("{{ input.b }}")),
    "typed": chain("nodes.one.n + 1", one=ask(output=NUMBER)),
    "react": chain(
        "nodes.one.text",
        one=ask(tools=["probe.echo", "probe.refund", "probe.notify"], on_failure=AT_ONCE),
    ),
    "values": chain(
        ["nodes.text", "nodes.object.key"],
        text=tool("probe.echo", text="'12'"),
        object=tool("bench.lookup", key="nodes.text"),
    ),
    "items": chain(
        "nodes.all",
        all=within(
            "each",
            chain("nodes.one", one=tool("probe.echo", text="item")),
            over="input.items",
            max_items=300,
            max_parallel=300,
        ),
    ),
    "count": chain(
        "nodes.rounds.value",
        rounds=within(
            "loop",
            chain("state.value + 1", idle={"type": "join"}),
            state={"value": 0},
            until="state.value == 250",
            max_rounds=1000,
        ),
    ),
    "quote": chain(
        "nodes.one.text",
        read=tool("bench.read", note="input.note"),
        pause=signal(),
        one=ask("{{ input.a }} {{ nodes.read }}"),
    ),
    "file": chain("nodes.file", file={"type": "artifact", "content": "Dear {{ input.a }}"}),
    "two_steps": chain(
        first=tool("probe.look", key="input.a"), second=tool("probe.notify", key="input.b")
    ),
    "two_looks": chain(
        first=tool("probe.look", key="input.a"), second=tool("probe.look", key="input.b")
    ),
    "tally": chain(
        "nodes.rounds.value",
        rounds=within(
            "loop",
            chain("state.value + nodes.heard.n", heard=signal(output=NUMBER)),
            state={"value": 0},
            max_rounds=5,
        ),
    ),
    "letter": chain("nodes.send", send=tool("probe.notify", AT_ONCE, key="input.key")),
    "refunds": together(
        one=tool("probe.refund", "skip", key="input.a"),
        two=tool("probe.refund", "skip", key="input.b"),
    ),
    "rush": chain("has(nodes.one)", one=tool("probe.rush", "skip", key="input.key")),
    "flaky_query": chain("nodes.one", one=flaky("bench.flaky", AT_ONCE | {"backoff_seconds": 0.1})),
    "flaky_charge": chain("nodes.one", one=flaky("bench.flaky_charge")),
    "flaky_letter": chain("nodes.one", one=flaky("bench.flaky_letter")),
    "flaky_body": chain(
        part=within(
            "subgraph",
            chain(send=tool("probe.notify", key="input.a"), one=flaky("bench.flaky", "fail")),
            on_failure=AT_ONCE,
        )
    ),
    "flaky_list": chain(
        part=within(
            "subgraph",
            chain(
                plan=ask(output=NUMBER),
                all=within(
                    "each", chain(one=flaky("bench.flaky_charge", "fail")), over=["nodes.plan.n"]
                ),
            ),
            on_failure=AT_ONCE,
        )
    ),
    "flaky_items": chain(
        all=within(
            "each", chain(one=flaky("bench.flaky_charge", "fail")), over=[1], on_failure=AT_ONCE
        )
    ),
    "abandon": chain(
        "has(nodes.part)",
        part=within(
            "subgraph",
            together(
                look=tool("probe.look", key="input.a"),
                pay=tool("probe.refund", key="input.b"),
                talk=ask("{{ input.c }}"),
                nap=signal(),
                sign=approval(),
            ),
            on_failure="skip",
        ),
        after=signal("after"),
    ),
    "everything": together(
        send=tool("probe.notify", key="input.a"),
        talk=ask("{{ input.b }}"),
        nap=signal(),
        sign=approval(),
    ),
    "late": chain("has(nodes.sign)", sign=approval(0.2, **{"else": "done"})),
    "question": chain(
        "nodes.one.n",
        one={"type": "input", "prompt": "{{ input.a }}?", "timeout_seconds": 600, "output": NUMBER},
    ),
    "signals": chain(
        ["nodes.one.n", "nodes.two.n"], one=signal(output=NUMBER), two=signal(output=NUMBER)
    ),
    "three_signals": chain(
        ["nodes.one", "nodes.two", "nodes.three"], one=signal(), two=signal(), three=signal()
    ),
    "unheard": chain(one=signal(timeout_seconds=0.1)),
    "until": chain(one={"type": "wait", "until": "input.time"}),
    "either": together(
        one=signal("one", next="first"),
        first=tool("probe.notify", key="input.a"),
        two=signal("two", next="second"),
        second=tool("probe.notify", key="input.b"),
    ),
    "patient": together(
        ["nodes.hear", "nodes.sign.decidedBy"],
        hear=signal(),
        sign=approval(),
        nap={"type": "wait", "seconds": 2},
    ),
    "gauntlet": chain(
        ["nodes.talk.text", "nodes.file.artifactId"],
        first=tool("probe.notify", key="input.a"),
        talk=ask("{{ input.tag }}"),
        both=within(
            "each", chain(send=tool("probe.notify", key="item")), over=["input.b", "input.c"]
        ),
        nap={"type": "wait", "seconds": 0.1},
        file={"type": "artifact", "content": "{{ nodes.talk.text }}"},
        last=tool("probe.notify", key="input.d"),
    ),
}
FIND = {"type": "retrieve", "query": "{{ input.a }}"}
RECALL = {"type": "recall", "query": "{{ input.a }}"}
COMPACT = {"type": "compact", "route": "agent.fast"}
WORKFLOWS |= {
    "remember": chain("nodes.keep", keep={"type": "remember", "text": "{{ input.a }}"}),
    "note": chain(keep={"type": "remember", "text": "{{ input.a }}", "kind": "note"}),
    "recall": chain("nodes.known", known=RECALL),
    "recall_later": chain(known=RECALL, pause=signal(), one=ask("{{ nodes.known }}")),
    "compact": chain("nodes.short.text", short=COMPACT),
    "compact_later": chain(short=COMPACT, pause=signal(), one=ask("{{ nodes.short.text }}")),
}
SEARCHING = {
    "find": chain("nodes.found", found=FIND),
    "cite": chain("nodes.one.text", found=FIND, one=ask("{{ input.b }} {{ nodes.found }}")),
    "learn": chain(
        found=FIND, pause=signal(), keep={"type": "remember", "text": "{{ nodes.found[0].text }}"}
    ),
}
HASTY = {
    "nap": chain(nap={"type": "wait", "seconds": 1.5}),
    "stuck": together(look=tool("probe.look", key="input.a"), sign=approval()),
}
MAIL = tool("probe.echo", text="input.b")
HAND_OVER = {"type": "subagent", "operation": "teams.bare"}
# Each shows a model `input.a`, and some the tool's result as well.
QUOTING = {
    "quote_none": chain(mail=MAIL, one=ask()),
    "quote_in_prompt": chain(mail=MAIL, one=ask("{{ input.a }} {{ nodes.mail }}")),
    "quote_in_instructions": chain(mail=MAIL, one=ask(instructions="{{ nodes.mail }}")),
    "quote_as_item": chain(
        mail=MAIL,
        all=within("each", chain(one=ask("{{ input.a }} {{ item }}")), over=["nodes.mail"]),
    ),
    "quote_to_child": chain(
        mail=MAIL, one=HAND_OVER | {"input": {"message": "input.a + ' ' + nodes.mail"}}
    ),
    "quote_in_memory": chain(
        "nodes.known",
        mail=MAIL,
        keep={"type": "remember", "text": "{{ input.a }} {{ nodes.mail }}"},
        known=RECALL,
    ),
}
WARY_OF_TOOLS = {"personal_data": {"tool_results": "redact"}}


def operation(workflow, **fields):
    return {"input": ANYTHING, "send": [""], "output": ANYTHING, "workflow": workflow, **fields}


MODULE = {
    "module": "flows",
    "knowledge_bases": {"manuals": {"permission": "manuals.read"}},
    "operations": {name: operation(each) for name, each in WORKFLOWS.items()}
    | {name: operation(each, knowledge=["flows.manuals"]) for name, each in SEARCHING.items()}
    | {"guarded": operation(WORKFLOWS["remember"], data_policy={"secrets": {"prompt": "reject"}})}
    | {name: operation(each, data_policy=WARY_OF_TOOLS) for name, each in QUOTING.items()}
    | {
        "instruct": operation(
            chain(one=ask(instructions="{{ input.b }}")),
            data_policy={"personal_data": {"prompt": "redact"}},
        ),
        "quote_answer": operation(
            chain(one=ask(), two=ask("{{ input.b }} {{ nodes.one.text }}")),
            data_policy={"personal_data": {"earlier_output": "redact"}},
        ),
    }
    | {"chat": {"route": "agent.fast", "history": "summarize"}}
    | {name: operation(each, timeout_seconds=1) for name, each in HASTY.items()},
}
