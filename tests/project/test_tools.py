import asyncio

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay import ToolContext, ToolError
from backstay.shared.project.docstrings import read_docstring
from backstay.shared.release import ApprovalRule
from tests.project.conftest import HEADER, dedent

CONTEXT = ToolContext("actor", "tenant", "run", "session", "call")
TYPES = """
import asyncio, dataclasses, datetime, enum, functools, math, typing
from typing import Annotated, Literal, Optional
from pydantic import BaseModel, Field

class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"

class Book(BaseModel):
    title: str
    size: Size = Size.SMALL

class Tree(BaseModel):
    book: Book
    children: list["Tree"] = []

NOTHING = object()
"""
SIZE = {"enum": ["small", "large"], "type": "string"}
BOOK = {
    "properties": {"title": {"type": "string"}, "size": SIZE | {"default": "small"}},
    "required": ["title"],
    "type": "object",
}


@pytest.fixture(params=["", "from __future__ import annotations\n"], ids=["eager", "postponed"])
def declare(project, request):
    """Compose some code, and give the tool `shop.tool` and its handler."""

    def declare(code):
        project.write("modules/shop.py", request.param + HEADER + TYPES + dedent(code))
        composed = project.compose()
        return composed.release.tools["shop.tool"], composed.handlers["shop.tool"]

    return declare


def test_policies(project):
    tools = (
        project.shop("""
        @shop.query
        def read(): ...
        @shop.query(permission="orders.read", timeout_seconds=5)
        def peek(): ...
        @shop.command
        def send(): ...
        @shop.command(idempotent=True, approval=Approval(roles=["reviewer", "admin"]))
        def refund(): ...
    """)
        .release()
        .tools
    )
    assert {
        key: (tool.kind, tool.permission, tool.idempotent, tool.timeout_seconds, tool.approval)
        for key, tool in tools.items()
    } == {
        "shop.read": ("query", "shop.read", True, 60, None),
        "shop.peek": ("query", "orders.read", True, 5, None),
        "shop.send": ("command", "shop.send", False, None, None),
        "shop.refund": (
            *("command", "shop.refund", True, None),
            ApprovalRule(roles=("reviewer", "admin"), timeout_seconds=86400),
        ),
    }


@pytest.mark.parametrize(
    ("parameter", "schema"),
    [
        ("int = 3", {"type": "integer", "default": 3}),
        ("str | None = None", {"anyOf": [{"type": "string"}, {"type": "null"}]}),
        ("Annotated[int, Field(ge=1)] = 2", {"type": "integer", "minimum": 1, "default": 2}),
        ("int = Field(2, le=9)", {"type": "integer", "maximum": 9, "default": 2}),
        ("Annotated[str, 'Who.']", {"type": "string", "description": "Who."}),
        ("Literal['small', 'large']", SIZE),
        ("Size = Size.LARGE", SIZE | {"default": "large"}),
        ("list[Book]", {"type": "array", "items": BOOK}),
        (
            "dict = {'title': 1}",
            {"type": "object", "additionalProperties": True, "default": {"title": 1}},
        ),
        ("float = math.inf", {"type": "number"}),
        ("str = NOTHING", {"type": "string"}),
        ("datetime.date = datetime.date.today()", {"type": "string", "format": "date"}),
    ],
)
def test_the_schema_of_a_parameter(declare, parameter, schema):
    tool, _ = declare(f"@shop.query\ndef tool(context: ToolContext, x: {parameter}): ...")
    optional = " = " in parameter
    assert tool.parameters == {
        "type": "object",
        "additionalProperties": False,
        "properties": {"x": schema},
    } | ({} if optional else {"required": ["x"]})


def test_only_recursive_types_keep_a_reference(declare):
    tool, _ = declare("@shop.query\ndef tool(tree: Tree): ...")
    assert list(tool.parameters["$defs"]) == ["Tree"]
    validator = jsonschema_rs.validator_for(tool.parameters)
    book = {"title": "a"}
    assert validator.is_valid({"tree": {"book": book, "children": [{"book": book}]}})
    assert not validator.is_valid({"tree": {"book": book, "children": [{"book": {}}]}})


def test_a_discriminated_union_leaves_no_dangling_reference(declare):
    tool, _ = declare("""
        class Card(BaseModel):
            kind: Literal["card"]
        class Cash(BaseModel):
            kind: Literal["cash"]
        @shop.query
        def tool(payment: Annotated[Card | Cash, Field(discriminator="kind")]): ...
    """)
    assert len(tool.parameters["properties"]["payment"]["oneOf"]) == 2
    assert "$defs" not in str(tool.parameters)


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    key: Which one,\n        exactly.\n\nReturns:\n    The value.",
        ":param key: Which one,\n    exactly.\n:returns: The value.",
        "Parameters\n----------\nkey : str\n    Which one,\n    exactly.\n\n"
        "Returns\n-------\nstr\n    The value.",
    ],
)
def test_docstrings(declare, section):
    docstring = f"Look up.\n\nNever guess.\n\n{section}"
    tool, _ = declare(f"@shop.query\ndef tool(key: str):\n    {docstring!r}")
    assert tool.description == "Look up.\n\nNever guess.\n\nReturns: The value."
    assert tool.parameters["properties"]["key"]["description"] == "Which one, exactly."


@pytest.mark.parametrize(
    "rest",
    [
        "Note: never guess.",
        "Warning:\n    never guess.",
        "Args:\n    key: Which.\n\nAlso, never guess.",
        "Args:\n    key: Which.\n\nWarning:\n    never guess.",
        "Args:\n    key - never guess.",
        "Example:\n    never guess",
        ":never guess",
        "@never guess",
    ],
)
def test_no_instruction_in_a_docstring_is_lost(declare, rest):
    docstring = f"Look up.\n\n{rest}"
    tool, _ = declare(f"@shop.query\ndef tool(key: str):\n    {docstring!r}")
    assert tool.description.startswith("Look up.")
    assert "never guess" in tool.description


@given(st.lists(st.sampled_from([*"\n :@-()x", "    ", "Args:", "Returns", "param ", "\n---\n"])))
def test_any_docstring_keeps_its_summary(rest):
    docstring = "Look up.\n\n" + "".join(rest)
    assert read_docstring(docstring, ["x"])[0].startswith("Look up.")


def test_arguments_arrive_as_their_types(declare):
    _, handler = declare("""
        @shop.query
        def tool(
            schema: int, context: ToolContext, /, json: Size, *, model_id: datetime.date, _x: Book,
            from_: Annotated[str, Field(alias="from")], self: str = NOTHING, seen: list[int] = [],
        ):
            seen.append(1)
            return schema, context, json.name, model_id.day, _x.title, from_, self is NOTHING, seen
    """)
    arguments = (
        b'{"schema": "5", "json": "large", "model_id": "2030-01-02", "_x": {"title": "t"},'
        b' "from": "me"}'
    )
    for _ in range(2):
        assert handler.bind(arguments, CONTEXT)() == (5, CONTEXT, "LARGE", 2, "t", "me", True, [1])


@pytest.mark.parametrize("hint", ["Optional[ToolContext] = None", "'ToolContext'"])
def test_types_that_only_a_type_checker_imports(declare, hint):
    tool, handler = declare(f"""
        @shop.query
        def tool(context: {hint}) -> "Missing":
            return context.idempotency_key
        del ToolContext
    """)
    assert tool.parameters["properties"] == {}
    assert handler.bind(b"{}", CONTEXT)() == "call"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (b"{}", "`count`: missing."),
        (b'{"count": 0}', "`count`: Input should be greater than or equal to 1."),
        (b'{"count": "private"}', "`count`: Input should be a valid integer"),
        (b'{"count": 1, "context": "private"}', "`context`: unknown, so leave it out."),
        (b'{"count": 1, "books": [{}]}', "`books.0.title`: missing."),
        (b'{"count": 1, "price": NaN}', "`price`: Input should be a finite number."),
        (b'{"books": [' + b"{}," * 999 + b"{}]}", "; and 996 more."),
        (b'{"count": 1, "' + b"x" * 9999 + b'": 1}', "unknown, so leave it out."),
        (b'["private"]', "must be one JSON object."),
        (b'{"private', "must be one JSON object."),
        (b"\xff", "must be one JSON object."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_arguments(declare, arguments, message):
    _, handler = declare("""
        @shop.query
        def tool(
            context: ToolContext, count: int = Field(ge=1), price: float = 0, books: list[Book] = []
        ): ...
    """)
    with pytest.raises(ToolError) as raised:
        handler.bind(arguments, CONTEXT)
    assert message in str(raised.value)
    assert "private" not in str(raised.value)
    assert len(str(raised.value)) < 300


@pytest.mark.parametrize(
    ("wrapper", "inner", "is_async"),
    [
        ("def wrapper(**k): return f(**k)", "def", False),
        ("def wrapper(**k): return f(**k)", "async def", True),
        ("def wrapper(**k): return asyncio.run(f(**k))", "async def", True),
        ("async def wrapper(**k): return f(**k)", "def", True),
        ("async def wrapper(**k): return await f(**k)", "async def", True),
        ("wrapper = functools.lru_cache(f)", "def", False),
        ("wrapper = functools.partial(f, other=1)", "async def", True),
    ],
)
def test_decorated_functions(declare, wrapper, inner, is_async):
    _, handler = declare(f"""
        def decorate(f):
            {wrapper}
            return functools.wraps(f)(wrapper)

        @shop.query
        @decorate
        {inner} tool(size: Size, other: int = 1):
            return size.name
    """)
    assert handler.is_async is is_async
    result = handler.bind(b'{"size": "small"}', CONTEXT)()
    assert (asyncio.run(result) if is_async else result) == "SMALL"


def test_a_bound_method(declare):
    _, handler = declare("""
        class Client:
            async def tool(self, size: Size):
                return size.name

        client = Client()
        shop.query(client.tool)
        shop.operation("chat", route="fast", tools=[client.tool])
    """)
    assert asyncio.run(handler.bind(b'{"size": "small"}', CONTEXT)()) == "SMALL"


@pytest.mark.parametrize(
    ("decorator", "function", "expected"),
    [
        ("query", "f(x): ...", "The parameter `x` of `f` has no type"),
        ("query", "f(*x: int): ...", "takes any number of arguments"),
        ("query", "f(**x: int): ...", "takes any number of arguments"),
        ("query", "f(x: 'Missing'): ...", "name 'Missing' is not defined"),
        ("query", "f(x: Module): ...", "The parameter `x` of `f` has no JSON Schema"),
        ("query", "f(x: list[ToolContext]): ...", "would let the model write a ToolContext"),
        ("query", "f(): yield", "yields"),
        ("query", "_f(): ...", "The name `_f` is not allowed"),
        ("query", "查询(): ...", "ASCII letters"),
        ("query", f"{'f' * 59}(): ...", "too long for providers"),
        ("query(timeout_seconds=0)", "f(): ...", "positive number of seconds"),
        ("query(timeout_seconds=float('nan'))", "f(): ...", "positive number of seconds"),
        ("query(timeout_seconds=None)", "f(): ...", "has no `timeout_seconds`"),
        ("query(permission='shop.*')", "f(): ...", "`permission` is not allowed"),
        ("command(idempotent='maybe')", "f(): ...", "not a boolean"),
        ("command(approval=True)", "f(): ...", "not an Approval"),
        ("command(approval=Approval([]))", "f(): ...", "nobody could approve"),
        ("command(approval=Approval('reviewer'))", "f(): ...", "`roles` is not a list"),
        ("command(approval=Approval(['reviewers']))", "f(): ...", "Did you mean `reviewer`?"),
        ("command(approval=Approval(['admin'], -1))", "f(): ...", "positive number of seconds"),
    ],
)
def test_a_mistake_in_a_tool(project, decorator, function, expected):
    name = function.partition("(")[0]
    project.shop(f"""
        @shop.{decorator}
        def {function}
        shop.operation("chat", route="fast", tools=[{name}])
    """)
    problem = project.problem()
    assert problem.startswith("modules/shop.py:2: ")
    assert expected in problem


def test_a_decorator_that_would_be_bypassed_is_refused(project):
    project.shop("""
        import functools
        def audited(f):
            return functools.wraps(f)(lambda: f())
        @audited
        @shop.command
        def refund(): ...
        shop.operation("chat", route="fast", tools=["shop.refund"])
    """)
    problem = project.problem()
    assert problem.startswith("modules/shop.py:6: A decorator above")
