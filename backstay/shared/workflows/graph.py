"""A workflow's graph, as users write it and as the release stores it.

These structs are the language: the reader, the checks and the JSON Schema all follow their fields.
A new kind of work is one subclass of `Work`, named in `AnyNode`, and its executor.

A graph has no cycle. What repeats is the body of a `loop` or an `each`, which is a graph too.
This is a stored format. A new field needs a default.
"""

from collections import Counter
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct, field

from backstay.shared.budgets import Budget
from backstay.shared.limits import MAX_NODE_RETRIES, MAX_REPEATS


def _kind(kind: str, description: str) -> Meta:
    return Meta(description=description, extra={"kind": kind})


Edge = Annotated[str, _kind("edge", "The name of a node in the same graph.")]
Route = Annotated[str, _kind("route", "One of the routes in backstay.yaml.")]
ToolKey = Annotated[str, _kind("tool", "A tool's key, as in module.name.")]
OperationKey = Annotated[str, _kind("operation", "An operation's key, as in module.name.")]
Role = Annotated[str, _kind("role", "One of the roles in backstay.yaml.")]
Name = Annotated[str, _kind("name", "Letters, digits and _, starting with a letter.")]
Template = Annotated[str, _kind("template", "A Jinja2 template.")]
Expression = Annotated[Any, _kind("expression", "CEL, or a mapping or list whose text is CEL.")]
Schema = Annotated[dict[str, Any], _kind("schema", "A JSON Schema.")]
Seconds = Annotated[float, Meta(gt=0), _kind("seconds", "A number of seconds.")]
Count = Annotated[int, Meta(ge=1, le=MAX_REPEATS)]

_STRING = {"type": "string"}
TEXT = {"type": "object", "properties": {"text": _STRING}, "required": ["text"]}


class Retry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Try again, after a pause that doubles each time."""

    retry: Annotated[int, Meta(ge=1, le=MAX_NODE_RETRIES)]
    backoff_seconds: Annotated[float, Meta(ge=0), _kind("pause", "The first pause.")] = 1
    then: Literal["fail", "skip"] = "fail"


Policy = Literal["fail", "skip"] | Retry


class Node(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    on_failure: Policy = "fail"

    # The JSON type that each of its expressions must give, where that is fixed.
    takes: ClassVar[dict[str, str]] = {}

    @property
    def onward(self) -> tuple[str, ...]:
        """Where it leads when it succeeds."""
        return ()

    @property
    def otherwise(self) -> str | None:
        """Where it leads instead, when its answer is no or it is skipped."""
        return None

    @property
    def successors(self) -> tuple[str, ...]:
        return self.onward if self.otherwise is None else (*self.onward, self.otherwise)


class Condition(Node, frozen=True, kw_only=True, tag="condition"):
    """Takes one of two branches."""

    test: Expression = field(name="if")
    then: Edge
    else_: Edge = field(name="else")

    takes: ClassVar[dict[str, str]] = {"test": "boolean"}

    @property
    def onward(self) -> tuple[str, ...]:
        return (self.then,)

    @property
    def otherwise(self) -> str:
        return self.else_


class Parallel(Node, frozen=True, kw_only=True, tag="parallel"):
    """Starts several branches at once."""

    next: tuple[Edge, ...]

    @property
    def onward(self) -> tuple[str, ...]:
        return self.next


class Final(Node, frozen=True, kw_only=True, tag="final"):
    """Ends its graph with an output."""

    output: Expression


class Step(Node, frozen=True, kw_only=True):
    next: Edge

    @property
    def onward(self) -> tuple[str, ...]:
        return (self.next,)


class Join(Step, frozen=True, kw_only=True, tag="join"):
    """Waits for every branch that was taken."""


class Work(Step, frozen=True, kw_only=True):
    """A node that an executor performs."""

    # Whether what it evaluates goes to a provider, and so is bound by the operation's `send`.
    sends: ClassVar[bool] = False

    @property
    def result_schema(self) -> dict[str, Any]:
        """Of what its executor records, which later nodes read as `nodes.NAME`."""
        return {}


class Model(Work, frozen=True, kw_only=True, tag="model"):
    """Asks a model, which may call `tools` until it answers."""

    route: Route
    prompt: Template
    instructions: Template = ""
    output: Schema | None = None
    tools: tuple[ToolKey, ...] = ()
    max_tool_rounds: Count = 16

    sends: ClassVar[bool] = True

    @property
    def result_schema(self) -> dict[str, Any]:
        return TEXT if self.output is None else self.output


class ToolCall(Work, frozen=True, kw_only=True, tag="tool"):
    """Calls a tool. Its result is what the tool returned."""

    tool: ToolKey
    arguments: Expression = {}


class Subagent(Work, frozen=True, kw_only=True, tag="subagent"):
    """Runs another operation as a child. Its result is that one's output."""

    operation: OperationKey
    input: Expression = "input"
    tools: tuple[ToolKey, ...] | None = None
    budget: Budget | None = None

    sends: ClassVar[bool] = True


class BuiltIn(Work, frozen=True, kw_only=True):
    """Calls one of Backstay's own tools, with its fields as the arguments."""

    tool: ClassVar[str]
    sends: ClassVar[bool] = True  # To an embeddings endpoint, and by way of a memory to a model.


class Retrieve(BuiltIn, frozen=True, kw_only=True, tag="retrieve"):
    """Searches the operation's knowledge bases. Its result lists passages, the best first."""

    query: Template

    tool: ClassVar[str] = "system.search_knowledge"

    @property
    def result_schema(self) -> dict[str, Any]:
        passage = {"id": _STRING, "title": _STRING, "locator": _STRING, "text": _STRING}
        return {"type": "array", "items": {"type": "object", "properties": passage}}


class Recall(BuiltIn, frozen=True, kw_only=True, tag="recall"):
    """Searches the caller's memories. Its result lists their texts, the best first."""

    query: Template

    tool: ClassVar[str] = "system.search_memories"

    @property
    def result_schema(self) -> dict[str, Any]:
        return {"type": "array", "items": _STRING}


class Remember(BuiltIn, frozen=True, kw_only=True, tag="remember"):
    """Saves a memory of the caller's. A note is for this session, and lasts a day."""

    text: Template
    kind: Literal["preference", "note"] = "preference"

    tool: ClassVar[str] = "system.save_memory"

    @property
    def result_schema(self) -> dict[str, Any]:
        return _STRING


class Compact(Work, frozen=True, kw_only=True, tag="compact"):
    """Has a model summarize the session's earlier turns. Its result is the summary."""

    route: Route

    @property
    def result_schema(self) -> dict[str, Any]:
        return TEXT


class Job(Subagent, frozen=True, kw_only=True, tag="job"):
    """Submits another operation as a run that outlives this one, and may `wait` for its output."""

    delay_seconds: Expression = 0
    wait: bool = False

    takes: ClassVar[dict[str, str]] = {"delay_seconds": "number"}

    @property
    def result_schema(self) -> dict[str, Any]:
        return {"type": "object", "properties": {"runId": {"type": "string"}}}


class Artifact(Work, frozen=True, kw_only=True, tag="artifact"):
    """Stores text as an artifact of the caller's."""

    content: Template
    content_type: str = "text/plain"

    @property
    def result_schema(self) -> dict[str, Any]:
        return {"type": "object", "properties": {"artifactId": _STRING}}


class Pause(Work, frozen=True, kw_only=True):
    """Waits for the world. A refusal or a timeout is a failure, which `else` may catch."""

    else_: Edge | None = field(name="else", default=None)

    @property
    def otherwise(self) -> str | None:
        return self.else_


class Approval(Pause, frozen=True, kw_only=True, tag="approval"):
    """Waits for a person's approval."""

    roles: tuple[Role, ...]
    timeout_seconds: Seconds
    prompt: Template = ""
    allow_self: bool = False

    @property
    def result_schema(self) -> dict[str, Any]:
        return {"type": "object", "properties": {"decidedBy": _STRING}}


class Input(Pause, frozen=True, kw_only=True, tag="input"):
    """Asks a person: one who holds any of `roles`, or else the caller."""

    prompt: Template
    timeout_seconds: Seconds
    roles: tuple[Role, ...] = ()
    output: Schema | None = None

    @property
    def result_schema(self) -> dict[str, Any]:
        return TEXT if self.output is None else self.output


class Wait(Pause, frozen=True, kw_only=True, tag="wait"):
    """Waits for `seconds`, `until` an RFC 3339 time, or for a `signal`, which is its result."""

    seconds: Expression = None
    until: Expression = None
    signal: Name | None = None
    timeout_seconds: Seconds | None = None
    output: Schema | None = None

    takes: ClassVar[dict[str, str]] = {"seconds": "number", "until": "string"}

    @property
    def result_schema(self) -> dict[str, Any]:
        return self.output or {}


class Container(Step, frozen=True, kw_only=True):
    body: "Graph"


class Subgraph(Container, frozen=True, kw_only=True, tag="subgraph"):
    """Runs a graph that sees only its own `input` and nodes."""

    input: Expression = "input"


class Loop(Container, frozen=True, kw_only=True, tag="loop"):
    """Repeats a graph, whose output is the next round's `state`, and in the end the result."""

    max_rounds: Count
    state: Expression = {}
    until: Expression = False
    at_limit: Literal["continue", "fail"] = "continue"

    takes: ClassVar[dict[str, str]] = {"until": "boolean"}


class Each(Container, frozen=True, kw_only=True, tag="each"):
    """Runs a graph for each item of a list. Its result lists their outputs, in order."""

    over: Expression
    as_: Name = field(name="as", default="item")
    max_items: Count = 100
    max_parallel: Count = 8

    takes: ClassVar[dict[str, str]] = {"over": "array"}


AnyNode = (
    Model
    | ToolCall
    | Subagent
    | Job
    | Condition
    | Parallel
    | Join
    | Approval
    | Input
    | Wait
    | Artifact
    | Retrieve
    | Recall
    | Remember
    | Compact
    | Subgraph
    | Loop
    | Each
    | Final
)


class Graph(Struct, frozen=True, kw_only=True, dict=True):
    start: Edge
    nodes: dict[str, AnyNode]

    @cached_property
    def incoming(self) -> Counter[str]:
        """How many edges lead to each node."""
        return Counter(name for node in self.nodes.values() for name in node.successors)

    def all_nodes(self) -> list[Node]:
        """Its own, and those of every body within it."""
        bodies = [node.body for node in self.nodes.values() if isinstance(node, Container)]
        return [*self.nodes.values(), *(node for body in bodies for node in body.all_nodes())]
