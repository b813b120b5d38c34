import http.server
import os
import subprocess
import sys
import threading

import pytest

from backstay.shared.release import Operation

QUESTION = {"type": "object", "properties": {"question": {"type": "string"}}}
MODELS = """
from pydantic import BaseModel
class Person(BaseModel):
    name: str
    boss: "Person | None" = None
class Ticket(BaseModel):
    people: list[Person]
    labels: dict[str, int]
    pair: tuple[int, Person]
"""


def test_python_and_yaml_declare_the_same(project):
    project.shop(f"""
        @shop.query
        def find(): ...
        shop.operation("plain", route="fast")
        shop.operation(
            "ask-us", instructions="Quote ${{PRICE}}.", route="fast", tools=[find],
            input={QUESTION}, send=["/question"], output={{"type": "array"}},
            permission="ask", max_tool_rounds=2, timeout_seconds=30,
        )
    """)
    project.write(
        "modules/desk.yml",
        """
        module: desk
        operations:
          plain:
            route: fast
            tools:
          ask-us:
            instructions: Quote ${PRICE}.
            route: fast
            tools: [shop.find]
            input: {type: object, properties: {question: {type: string}}}
            send: [/question]
            output: {type: array}
            permission: ask
            max_tool_rounds: 2
            timeout_seconds: 30
        """,
    )
    operations = project.release({"PRICE": "private"}).operations
    for module in ("shop", "desk"):
        key = f"{module}.plain"
        assert operations[key] == Operation(key=key, permission=key, instructions="", route="fast")
        assert operations[f"{module}.ask-us"] == Operation(
            key=f"{module}.ask-us",
            permission="ask",
            instructions="Quote ${PRICE}.",
            route="fast",
            tools=("shop.find",),
            input=QUESTION,
            send=("/question",),
            output={"type": "array"},
            max_tool_rounds=2,
            timeout_seconds=30,
        )


def test_a_recursive_model_is_an_object_at_its_root(project):
    project.shop(f"{MODELS}shop.operation('a', route='fast', output=Person)")
    output = project.release().operations["shop.a"].output
    assert output == output["$defs"]["Person"] | {"$defs": output["$defs"]}
    assert output["type"] == "object"


@pytest.mark.parametrize(
    ("schema", "pointer", "problem"),
    [
        ("Ticket", "", None),
        ("Ticket", "/people/0/boss/boss/name", None),
        ("Ticket", "/labels/any~1thing", None),
        ("Ticket", "/pair/1/name", None),
        ("{'type': 'object'}", "/a/b", None),
        ("{'properties': {'a': {}}}", "/a/b", None),
        ("{'properties': {'a/b': True}}", "/a~1b", None),
        ("{'properties': {}, 'additionalProperties': True}", "/a", None),
        ("{'allOf': [{'properties': {'a': {}}}, {'properties': {'b': {}}}]}", "/b", None),
        ("{'properties': {}, 'patternProperties': {'^a': {}}}", "/ab", None),
        ("Ticket", "/peple", "Did you mean `people`?"),
        ("Ticket", "/people/0/boss/nme", "Did you mean `name`?"),
        ("Ticket", "/people/*/name", "has no `*`"),
        ("Ticket", "/people/0/name/first", "has no `first`"),
        ("Ticket", "/labels/a/b", "has no `b`"),
        ("Ticket", "/", 'For the whole input, write ""'),
        ("{'type': 'object'}", "/", 'For the whole input, write ""'),
        ("Ticket", "people", "not a JSON pointer"),
        ("Ticket", "/a~b", "not a JSON pointer"),
    ],
)
def test_pointers_are_checked_against_the_input(project, schema, pointer, problem):
    project.shop(f"{MODELS}shop.operation('a', route='fast', input={schema}, send=[{pointer!r}])")
    if problem:
        assert problem in project.problem()
    else:
        assert project.release().operations["shop.a"].send == (pointer,)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("tools=['shop.fnd']", "There is no tool `shop.fnd`. Did you mean `shop.find`?"),
        ("tools=['find']", "Did you mean `shop.find`?"),
        ("tools=[print]", "`print` is not a tool"),
        ("tools=[find, 'shop.find']", "lists `shop.find` twice"),
        ("tools={find}", "`tools` is not a list"),
        ("tools=[None]", "Item 1 of `tools` is not text"),
        ("instructions=['a']", "`instructions` is not text"),
        (r"instructions='\ud800'", "not valid Unicode"),
        ("max_tool_rounds=0", "positive whole number"),
        ("timeout_seconds=float('inf')", "positive number of seconds"),
        ("input={}", "does not say what may leave"),
        ("input={}, send=[]", "does not say what may leave"),
        ("input={}, send=''", "`send` is not a list"),
        ("send=['/message']", "`send` needs a custom `input`"),
        ("output=str", "`output` is not a schema"),
        ("output={'type': 'text'}", "not a valid JSON Schema at /type"),
        ("output={'pattern': '('}", "not a valid JSON Schema"),
        ("output={'$ref': '#/$defs/Missing'}", "not a valid JSON Schema"),
        ("output={'enum': {1, 2}}", "`output` is not JSON"),
        ("output={'maximum': float('inf')}", "`output` is not JSON"),
    ],
)
def test_a_mistake_in_an_operation(project, options, expected):
    project.shop(f"@shop.query\ndef find(): ...\nshop.operation('a', route='fast', {options})")
    problem = project.problem()
    assert problem.startswith("modules/shop.py:4: ")
    assert expected in problem


def test_no_schema_is_fetched(project):
    requests = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    project.write("schema.json", "{}")
    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/schema.json"
        try:
            for schema in (
                {"$ref": url},
                {"$schema": url},
                {"$defs": {"unused": {"$ref": url}}},
                {"$ref": (project.path / "schema.json").as_uri()},
                {"$ref": "schema.json"},
            ):
                project.shop(f"shop.operation('a', route='fast', output={schema})")
                assert "never fetches" in project.problem()
        finally:
            server.shutdown()
    assert requests == []


@pytest.mark.parametrize("name", ["Shop", "a__b", "a_", "system", "a.b", "1a", "", "a\n", None, []])
def test_a_wrong_module_name(project, name):
    assert project.shop(f"Module({name!r})").problem().startswith("modules/shop.py:2: The name")


def test_all_problems_are_reported_at_once(project):
    project.config("routes:\n  fast: [missing]\nroles:\n  admin: []")
    project.write("modules/broken.py", "import no_such_package")
    project.shop("""
        @shop.query
        def find(x, y): ...
        @shop.command
        def find(): ...
        shop.operation("a", route="fast")
        shop.operation("a", route="fats")
        shop.operation("a.b", route="fast")
    """)
    project.write(
        "modules/shop.yaml",
        """
        module: shop
        operations:
          b:
            rout: fast
            output:
              properties:
                text: {type: text}
          c:
        """,
    )
    expected = [
        "backstay.yaml:2: There is no deployment `missing`.",
        "backstay.yaml:4: The role `admin` is built in",
        "modules/broken.py:1: There is no Python module",
        "modules/shop.py:2: The parameter `x`",
        "modules/shop.py:2: The parameter `y`",
        "modules/shop.py:4: The tool `shop.find` is already declared at modules/shop.py:2.",
        "modules/shop.py:7: The operation `shop.a` is already declared at modules/shop.py:6.",
        "modules/shop.py:7: There is no route `fats`. Did you mean `fast`?",
        "modules/shop.py:8: The name `a.b` is not allowed.",
        "modules/shop.yaml:1: The module `shop` is already declared at modules/shop.py:1.",
        "modules/shop.yaml:4: There is no field `rout`. Did you mean `route`?",
        "modules/shop.yaml:7: `output` is not a valid JSON Schema at /properties/text/type:",
        "modules/shop.yaml:8: `c` has no `route`.",
    ]
    problems = project.problems()
    assert [got[: len(start)] for got, start in zip(problems, expected, strict=True)] == expected


def test_a_release_has_the_same_bytes_in_every_process(project, tmp_path):
    project.shop(f"""{MODELS}
import datetime, uuid
for name in {{"a", "b", "c", "d"}}:
    shop.operation(name, route="fast", input=Ticket, send=[""])

@shop.query
def find(
    ticket: Ticket,
    tags: set[str] = {{"a", "b", "c", "d"}},
    since: datetime.datetime = datetime.datetime.now(),
    key: uuid.UUID = uuid.uuid4(),
): ...
""")
    script = (
        "import pathlib, sys, msgspec; from backstay.shared.project import compose\n"
        "release = compose(pathlib.Path(sys.argv[1]), {}).release\n"
        "sys.stdout.buffer.write(msgspec.json.encode(release))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script, directory],
            cwd=project.path,
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed, directory in (("1", project.path), ("2", "."))
    )
    assert b'"shop.find"' in first
    assert first == second
