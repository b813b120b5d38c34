"""The patterns. Each expands to a workflow that a user could have written out."""

from typing import Annotated, Any

from msgspec import Meta, Struct, to_builtins

from backstay.shared.budgets import Budget
from backstay.shared.workflows.graph import Count, OperationKey, Route, Template, ToolKey

Written = dict[str, Any]
Few = Annotated[int, Meta(ge=1, le=100)]

_STRING = {"type": "string"}


class Agent(Struct, frozen=True, kw_only=True):
    """One of the voices in a pattern."""

    instructions: Template
    route: Route | None = None
    tools: tuple[ToolKey, ...] = ()


class Worker(Agent, frozen=True, kw_only=True):
    """With `operation` it is a child run, and `instructions` only tell the supervisor of it."""

    tools: tuple[ToolKey, ...] | None = None  # type: ignore[assignment]
    operation: OperationKey | None = None
    budget: Budget | None = None


class Pattern(Struct, frozen=True, kw_only=True, tag_field="pattern"):
    route: Route
    task: Template = "{{ input.message }}"
    instructions: Template = ""

    def expand(self) -> Written:
        raise NotImplementedError

    def _ask(self, request: str, then: str, **fields: Any) -> Written:
        """A model node, whose prompt is the task and then the request."""
        prompt = f"Task:\n{self.task}\n\n{request}" if request else self.task
        usual = {"type": "model", "route": self.route, "instructions": self.instructions}
        return usual | {"prompt": prompt, "next": then} | fields

    def _ask_agent(self, agent: Agent, request: str, then: str) -> Written:
        route = agent.route or self.route
        return self._ask(
            request, then, route=route, instructions=agent.instructions, tools=agent.tools
        )

    def _conclude(self, request: str, **fields: Any) -> Written:
        answer = self._ask(request, "done", **fields)
        return {"answer": answer, "done": _final(text="nodes.answer.text")}


class React(Pattern, frozen=True, kw_only=True, tag="react"):
    """Reasons and calls tools in turn, until it can answer."""

    tools: tuple[ToolKey, ...]
    max_tool_rounds: Count = 16

    def expand(self) -> Written:
        return _graph(**self._conclude("", tools=self.tools, max_tool_rounds=self.max_tool_rounds))


class PlanAndExecute(Pattern, frozen=True, kw_only=True, tag="plan-and-execute"):
    """Writes a plan, carries out its steps in order, and answers from their results."""

    tools: tuple[ToolKey, ...] = ()
    max_steps: Few = 5

    def expand(self) -> Written:
        step = self._ask(
            _listing("state.log", "Step: {{ entry.step }}\nResult: {{ entry.result }}")
            + "Carry out this step alone, and report its result: {{ nodes.plan.steps[index] }}",
            "note",
            tools=self.tools,
        )
        entry = "{'step': nodes.plan.steps[index], 'result': nodes.step.text}"
        return _graph(
            plan=self._ask(
                f"Break the task into at most {self.max_steps} steps, in order.",
                "execute",
                output=_object(steps=_texts(self.max_steps)),
            ),
            execute=_loop(
                self.max_steps,
                state={"log": []},
                until="size(state.log) == size(nodes.plan.steps)",
                body=_graph(step=step, note=_final(log=f"state.log + [{entry}]")),
            ),
            **self._conclude(
                _listing("nodes.execute.log", "Step: {{ entry.step }}\nResult: {{ entry.result }}")
                + "Answer the task from these results."
            ),
        )


class Reflection(Pattern, frozen=True, kw_only=True, tag="reflection"):
    """Drafts an answer, and revises it until a critic approves."""

    critic: Agent = Agent(instructions="You are a strict reviewer.")
    tools: tuple[ToolKey, ...] = ()
    max_rounds: Few = 3

    def expand(self) -> Written:
        draft = "Draft:\n{{ state.text }}\n\n"
        critique = self._ask_agent(
            self.critic, draft + "Approve the draft, or say what must change.", "verdict"
        )
        body = _graph(
            critique=critique | {"output": _object(approved={"type": "boolean"}, feedback=_STRING)},
            verdict=_condition("nodes.critique.approved", "keep", "revise"),
            keep=_final(text="state.text", approved=True),
            revise=self._ask(
                draft + "Feedback:\n{{ nodes.critique.feedback }}\n\nWrite the improved answer.",
                "revised",
                tools=self.tools,
            ),
            revised=_final(text="nodes.revise.text", approved=False),
        )
        state = {"text": "nodes.draft.text"}
        return _graph(
            draft=self._ask("", "refine", tools=self.tools),
            refine=_loop(
                self.max_rounds, state=state, until="state.approved", body=body, next="done"
            ),
            done=_final(text="nodes.refine.text"),
        )


class Debate(Pattern, frozen=True, kw_only=True, tag="debate"):
    """Lets debaters answer each other in rounds, and then judges."""

    debaters: Annotated[dict[str, Agent], Meta(min_length=2)]
    rounds: Few = 2

    def expand(self) -> Written:
        line = "{{ entry.speaker }}: {{ entry.text }}"
        speeches = {
            f"speak_{name}": self._ask_agent(
                agent,
                _listing("state.log", line) + f"You are {name}. Make your case, and answer others.",
                "heard",
            )
            for name, agent in self.debaters.items()
        }
        entries = (
            f"{{'speaker': '{each}', 'text': nodes.speak_{each}.text}}" for each in self.debaters
        )
        body = _graph(
            floor={"type": "parallel", "next": list(speeches)},
            **speeches,
            heard={"type": "join", "next": "note"},
            note=_final(log=f"state.log + [{', '.join(entries)}]"),
        )
        return _graph(
            debate=_loop(self.rounds, state={"log": []}, body=body),
            **self._conclude(
                _listing("nodes.debate.log", line) + "Weigh the arguments, and answer the task."
            ),
        )


class TreeOfThought(Pattern, frozen=True, kw_only=True, tag="tree-of-thought"):
    """Grows lines of reasoning a thought at a time, and keeps those that score best."""

    breadth: Few = 3
    keep: Few = 2
    depth: Few = 2

    def expand(self) -> Written:
        so_far = _listing("path", "Thought: {{ entry }}")
        propose = self._ask(
            so_far + f"Propose up to {self.breadth} different next thoughts.",
            "longer",
            output=_object(thoughts=_texts(self.breadth)),
        )
        longer = {"type": "final", "output": "nodes.propose.thoughts.map(next, path + [next])"}
        score = self._ask(
            so_far + "Score from 0 to 10 how surely these thoughts lead to a right answer.",
            "scored",
            output=_object(score={"type": "number", "minimum": 0, "maximum": 10}),
        )
        scored = _final(path="path", score="nodes.score.score")
        best = (
            "nodes.rate.sortBy(one, -double(one.score))"
            f".slice(0, math.least({self.keep}, size(nodes.rate))).map(one, one.path)"
        )
        body = _graph(
            grow=_each_path("state.paths", self.keep, "rate", propose=propose, longer=longer),
            rate=_each_path(
                "nodes.grow.flatten()",
                self.keep * self.breadth,
                "prune",
                score=score,
                scored=scored,
            ),
            prune=_final(paths=best),
        )
        return _graph(
            search=_loop(self.depth, state={"paths": [[]]}, body=body),
            **self._conclude(
                _listing("nodes.search.paths[0]", "Thought: {{ entry }}")
                + "Answer the task along these thoughts."
            ),
        )


class Supervisor(Pattern, frozen=True, kw_only=True, tag="supervisor"):
    """Hands one piece of work at a time to a worker, and answers from their reports."""

    workers: Annotated[dict[str, Worker], Meta(min_length=1)]
    max_rounds: Few = 6

    def expand(self) -> Written:
        line = "{{ entry.worker }} was asked: {{ entry.request }}\nReport: {{ entry.report }}"
        roster = "".join(f"{name}: {agent.instructions}\n" for name, agent in self.workers.items())
        nodes = {
            "assign": self._ask(
                f"Workers:\n{roster}\n{_listing('state.log', line)}"
                "Choose the next worker and your request, or no worker (null) if the work is done.",
                f"is_{next(iter(self.workers))}",
                output=_object(worker={"enum": [*self.workers, None]}, request=_STRING),
            )
        }
        afterwards = [*(f"is_{name}" for name in self.workers), "finish"][1:]
        for (name, agent), otherwise in zip(self.workers.items(), afterwards, strict=True):
            entry = (
                f"{{'worker': '{name}', 'request': nodes.assign.request, "
                f"'report': nodes.ask_{name}.text}}"
            )
            request = _listing("state.log", line) + "Your part: {{ nodes.assign.request }}"
            nodes |= {
                f"is_{name}": _condition(
                    f"nodes.assign.worker == '{name}'", f"ask_{name}", otherwise
                ),
                f"ask_{name}": self._put_to(agent, request, f"note_{name}"),
                f"note_{name}": _final(log=f"state.log + [{entry}]", finished=False),
            }
        body = _graph(**nodes, finish=_final(log="state.log", finished=True))
        return _graph(
            work=_loop(self.max_rounds, state={"log": []}, until="state.finished", body=body),
            **self._conclude(
                _listing("nodes.work.log", line) + "Answer the task from these reports."
            ),
        )

    def _put_to(self, worker: Worker, request: str, then: str) -> Written:
        if worker.operation is None:  # A model node takes no budget, and says so.
            own = {"budget": to_builtins(worker.budget)} if worker.budget else {}
            return self._ask_agent(worker, request, then) | own
        return {
            "type": "subagent",
            "operation": worker.operation,
            "input": {"message": "nodes.assign.request"},
            "tools": worker.tools,
            "budget": to_builtins(worker.budget),
            "next": then,
        } | ({"route": worker.route} if worker.route else {})


AnyPattern = React | PlanAndExecute | Reflection | Debate | TreeOfThought | Supervisor


def _graph(**nodes: Written) -> Written:
    return {"start": next(iter(nodes)), "nodes": nodes}


def _final(**output: Any) -> Written:
    return {"type": "final", "output": output}


def _condition(test: str, then: str, otherwise: str) -> Written:
    return {"type": "condition", "if": test, "then": then, "else": otherwise}


def _loop(rounds: int, **fields: Any) -> Written:
    return {"type": "loop", "max_rounds": rounds, "next": "answer"} | fields


def _each_path(over: str, most: int, then: str, **nodes: Written) -> Written:
    each = {"type": "each", "over": over, "as": "path", "max_items": most}
    return each | {"body": _graph(**nodes), "next": then}


def _listing(items: str, entry: str) -> str:
    return f"{{% for entry in {items} %}}\n{entry}\n\n{{% endfor %}}\n"


def _object(**properties: Any) -> Written:
    shape = {"type": "object", "properties": properties, "required": list(properties)}
    return shape | {"additionalProperties": False}


def _texts(most: int) -> Written:
    return {"type": "array", "items": _STRING, "minItems": 1, "maxItems": most}
