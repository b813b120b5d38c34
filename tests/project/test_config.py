import subprocess
import sys

import msgspec
import pytest
from msgspec.structs import replace

from backstay.shared.project import ProjectError, provider_key_variables
from backstay.shared.release import Deployment, Release

ENDPOINT = "endpoint: http://127.0.0.1:8000/v1"
MODEL = "model: small"
SECRET = "sk-very-secret"


def test_every_field_of_a_deployment(project):
    project.deployment(
        "endpoint: ${URL}/",
        "model: ${NAME}",
        "api_key: ${KEY}",
        "context_tokens: ${TOKENS:-8_192}",
        "parameters: {temperature: 1e-1, stop: [END], extra: {thinking: false}}",
        "stream_options: ${OPTIONS:-false}",
        "response_format: json_schema",
        "first_token_seconds: 1.5",
        "progress_seconds: 2",
        "total_seconds: '3'",
    )
    release = project.release({"URL": "https://models.test/v1", "NAME": "007", "KEY": SECRET})
    assert release.deployments["main"] == Deployment(
        name="main",
        endpoint="https://models.test/v1",
        model="007",
        api_key_variable="KEY",
        context_tokens=8192,
        parameters={"temperature": 0.1, "stop": ["END"], "extra": {"thinking": False}},
        stream_options=False,
        response_format="json_schema",
        first_token_seconds=1.5,
        progress_seconds=2,
        total_seconds=3,
    )
    assert SECRET.encode() not in msgspec.json.encode(release)


@pytest.mark.parametrize("content", ["", "# Later.\n", "---\n", "deployments:\nroutes:\nroles:\n"])
def test_an_empty_project_is_valid(project, content):
    release = project.config(content).release()

    assert release.agent_operations == {}
    assert replace(release, operations={}, documents=None, speech=None) == replace(
        Release(), documents=None, speech=None
    )


def test_a_model_need_not_be_configured(project):
    release = project.config("""
        deployments:
          main:
            endpoint: ${URL:-}
            model: ${NAME:-}
        routes:
          fast: [main]
          slow:
        roles:
          guest:
          member: [nothing.*]
    """).release()
    assert release.deployments["main"].endpoint == ""
    assert release.routes == {"fast": ("main",), "slow": ()}
    assert release.roles == {"guest": (), "member": ("nothing.*",)}


@pytest.mark.parametrize(
    ("written", "environ", "expected"),
    [
        ("${A}", {"A": "x: [y] # z"}, "x: [y] # z"),
        ("${A}", {"A": "${B}", "B": "b"}, "${B}"),
        ("${A:-d}", {"A": ""}, "d"),
        ("a${A}b${B:-c:-d}", {"A": ""}, "abc:-d"),
        ("$${A} $A $", {}, "${A} $A $"),
        ("${A}", {"A": "0.5"}, 0.5),
        ("${A:-true}", {}, True),
        ('"${A}"', {"A": "5"}, "5"),
        ("${A}${A}", {"A": "5"}, "55"),
    ],
)
def test_variables(project, written, environ, expected):
    project.deployment(ENDPOINT, MODEL, "parameters:", f"  value: {written}")
    assert project.release(environ).deployments["main"].parameters == {"value": expected}


def test_a_parameter_that_comes_out_empty_is_not_sent(project):
    project.deployment(ENDPOINT, MODEL, "parameters:", "  seed: ${SEED:-}")
    assert project.release().deployments["main"].parameters == {}


@pytest.mark.parametrize(("written", "required"), [("${KEY}", True), ("${KEY:-}", False)])
def test_the_release_is_the_same_without_the_key(project, written, required):
    project.deployment(ENDPOINT, MODEL, f"api_key: {written}")
    release = project.release({"KEY": SECRET})
    assert release == project.release(require_keys=False)
    assert release.deployments["main"].api_key_required is required
    assert provider_key_variables(project.path) == {"KEY"}


@pytest.mark.parametrize("environ", [{}, {"KEY": ""}])
def test_a_required_key_must_be_set(project, environ):
    project.deployment(ENDPOINT, MODEL, "api_key: ${KEY}")
    assert project.problem(environ).startswith("backstay.yaml:5: KEY is not set")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"api_key: {SECRET}", "not exactly one variable"),
        (f"api_key: ${{KEY:-{SECRET}}}", "not exactly one variable"),
        (f"api_key: ${{{SECRET}}}", "not exactly one variable"),
        ("api_key: Bearer ${KEY}", "not exactly one variable"),
        (f"api_key: [{SECRET}]", "not exactly one variable"),
        (f"api_key: '{SECRET}", "not valid YAML"),
        (f"api_key: *{SECRET}", "Put the value in quotes"),
        (f"api_key:{SECRET}: x", "Put a space after the colon"),
        (f"apikey: {SECRET}", "Did you mean `api_key`?"),
        (f"parameters: {{api_key: {SECRET}}}", "Move it out of `parameters`"),
        ("api_key: !env KEY", "YAML tag"),
        ("context_tokens: 0", "positive whole number"),
        ("context_tokens: 1.5", "positive whole number"),
        ("context_tokens: true", "positive whole number"),
        ("context_tokens: 128k", "positive whole number"),
        ("context_tokens: ${KEY}", "positive whole number"),
        ("context_tokens: ${UNSET}", "UNSET is not set"),
        ("context_tokens: ${A", "malformed variable"),
        ("context_tokens: ${A-1}", "malformed variable"),
        ("context_tokens: ${A:-${B}}", "malformed variable"),
        ("total_seconds: -1", "positive number of seconds"),
        ("total_seconds: 10s", "with no unit"),
        ("total_seconds: 1e300", "a year"),
        ("total_seconds: .inf", "not finite"),
        ("total_seconds: ${T:-1e999}", "positive number of seconds"),
        ("parameters: {temperature: .nan}", "not finite"),
        ("parameters: {thinking: no}", "Write true or false"),
        ("parameters: {stream: false}", "Backstay decides `stream`"),
        ("parameters: {n: 2}", "Backstay decides `n`"),
        ("parameters: {seed: ${SEED}}", "put a variable in quotes"),
        ("parameters: [temperature]", "not a mapping"),
        ("stream_options: 1", "not a boolean"),
        ("response_format: json", "one of none, json_object, json_schema"),
        ("colour: red", "The fields are endpoint, model,"),
        ("model: other", "already set on line 4"),
    ],
)
def test_a_mistake_in_a_deployment(project, line, expected):
    problem = project.deployment(ENDPOINT, MODEL, line).problem({"KEY": SECRET})
    assert problem.startswith("backstay.yaml:5: ")
    assert expected in problem
    assert SECRET not in problem


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("localhost:8000/v1", "not an http(s) URL"),
        ("ftp://models.test", "not an http(s) URL"),
        ("http:///v1", "not an http(s) URL"),
        ("http://models.test:port", "not an http(s) URL"),
        ("http://[::1/v1", "not an http(s) URL"),
        ("http://models.test/my models", "a space"),
        (f"https://me:{SECRET}@models.test", "credentials"),
        (f"https://models.test/v1?key={SECRET}", "a query"),
        ("https://models.test/v1#", "a fragment"),
        ("https://models.test/v1/chat/completions/", "ends in /chat/completions"),
        ("https://models.test/v1\r", "line break"),
    ],
)
def test_a_wrong_endpoint(project, url, expected):
    problem = project.deployment("endpoint: ${URL}", MODEL).problem({"URL": url})
    assert problem.startswith("backstay.yaml:3: ")
    assert expected in problem
    assert SECRET not in problem


def test_a_key_variable_cannot_be_used_elsewhere(project):
    project.deployment("endpoint: https://models.test/${KEY:-}", MODEL, "api_key: ${KEY}")
    assert "backstay.yaml:3: KEY holds a provider key" in project.problem({"KEY": SECRET})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("- roles", "1: The file is not a mapping"),
        ("role:\n  member: []", "1: There is no field `role`. Did you mean `roles`?"),
        ("roles:\n  admin: []", "2: The role `admin` is built in"),
        ("roles:\n  member: shop.*", "2: `member` is not a list"),
        ("roles:\n  member: [*]", "2: This is not valid YAML: a value that starts with *"),
        ("roles:\n  member:\n  - a.*, b.*", "3: Item 1 of `member` is not allowed"),
        ("roles:\n  member:\n  - a\n  - a", "4: `member` lists `a` twice"),
        ("roles:\n  two words: []", "2: `two words` is not allowed"),
        ("routes:\n  fast:\n  - main", "3: There is no deployment `main`. Add it under"),
        ("deployments:\n  main:\n    model: m", "2: `main` has no `endpoint`"),
        ("deployments:\n  main: {endpoint: '', modle: m}", "2: There is no field `modle`"),
        ("deployments:\n  main: {endpoint: '', model: 3.10}", "2: `model` is not text"),
        ("deployments:\n  main: {endpoint: 'http://m.test', model: ''}", "2: `model` is empty"),
        ("deployments: [main]\nroutes: {fast: [main]}", "1: `deployments` is not a mapping"),
    ],
)
def test_a_mistake_in_a_section(project, content, expected):
    assert project.config(content).problem().startswith(f"backstay.yaml:{expected}")


def test_a_directory_without_a_configuration_runs_no_code(project):
    project.shop("raise SystemExit")
    (project.path / "backstay.yaml").unlink()
    assert project.problem().startswith("backstay.yaml:1: There is no such file")


def test_either_extension_but_not_both(project):
    expected = project.release()
    (project.path / "backstay.yaml").rename(project.path / "backstay.yml")
    assert project.release() == expected
    assert "There is also a backstay.yaml" in project.config("").problem()


def test_key_variables_are_read_without_module_code_or_heavy_imports(project):
    project.deployment("endpoint: ${UNSET}", MODEL, "api_key: ${KEY}").shop("raise SystemExit(3)")
    script = (
        "import pathlib, sys; from backstay.shared.project import provider_key_variables as read\n"
        "print(read(pathlib.Path(sys.argv[1])), {'pydantic', 'grpc'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, project.path], text=True)
    assert printed == "{'KEY'} set()\n"


def test_key_variables_are_not_guessed_from_a_broken_file(project):
    with pytest.raises(ProjectError, match="not valid YAML"):
        provider_key_variables(project.config("deployments: [").path)
