"""Bad requests get a 4xx that names the cause, and store nothing."""

import json
import threading
import uuid

import pytest
from google.protobuf.descriptor import FieldDescriptor

from backstay.shared.limits import MAX_JSON_DEPTH, MAX_REQUEST_BYTES
from tests.gateway.operations import GUARDED, WITH_BODY, example, resolved
from tests.gateway.rpcs import PUBLIC, RPCS, rpc_refusal
from tests.support.api import answer, refusal
from tests.support.scripted_model import says

RUNS = "/api/agent/runs"
FIELDS = [
    pytest.param(operation, name, resolved(schema), id=f"{operation} {name}")
    for operation in WITH_BODY
    for name, schema in operation.body["properties"].items()
]
ROWS = """
SELECT (SELECT count(*) FROM session_store.runs), (SELECT count(*) FROM session_store.sessions),
    (SELECT count(*) FROM memory_service.memories), (SELECT revision FROM session_store.directory)
"""


@pytest.fixture
def api(mesh):
    """The admin, whom only their input can get refused."""
    before = mesh.sql(ROWS)
    yield mesh.admin
    assert mesh.sql(ROWS) == before


def assert_refused(response, cause, status=400, code="INVALID_INPUT"):
    assert refusal(response) == (status, code)
    assert cause in response.json()["error"]["message"]
    assert response.json()["error"]["retryable"] is False


def nested(depth):
    return b"[" * depth + b"]" * depth


def submit_raw(api, given):
    body = b'{"operationKey": "probe.chat", "input": %b}' % given
    return api.post(RUNS, content=body, headers={"Idempotency-Key": uuid.uuid4().hex})


@pytest.mark.parametrize("operation", WITH_BODY, ids=str)
def test_a_body_that_is_not_one_json_object(api, operation):
    good = json.dumps(example(operation.body))
    not_json = (
        good[:-1],
        good + good,
        "{'a': 1}",
        "a=1",
        " ",
        good.encode("utf-16"),
        b'{"\xff": 1}',
    )

    for content in not_json:
        assert_refused(operation.send(api, content=content), "not valid JSON in UTF-8")
    for content in ("null", "[]", '"text"', "1", nested(100_000)):
        assert_refused(operation.send(api, content=content), "Expected `object`")


@pytest.mark.parametrize("operation", WITH_BODY, ids=str)
def test_an_unknown_or_a_missing_field(api, operation):
    assert_refused(operation.send(api, fields={"colour": 1}), "unknown field `colour`")
    for name in operation.body["required"]:
        body = example(operation.body)
        del body[name]
        response = operation.send(api, content=json.dumps(body))
        assert_refused(response, f"missing required field `{name}`")


@pytest.mark.parametrize("operation", WITH_BODY, ids=str)
def test_a_body_over_the_limit_whether_declared_or_chunked(api, operation):
    body = json.dumps(example(operation.body)).encode().ljust(MAX_REQUEST_BYTES + 1)

    for content in (body, iter([body[:1000], body[1000:]])):
        assert_refused(operation.send(api, content=content), "1,048,576", 413, "PAYLOAD_TOO_LARGE")


@pytest.mark.parametrize(("operation", "name", "schema"), [f for f in FIELDS if f.values[2]])
def test_a_field_of_the_wrong_type(api, operation, name, schema):
    wrong = [{"a": 1}, [{}], 10**4000]
    wrong += [] if schema.get("type") == "number" else [1.5, -1, 10**30]
    wrong += [] if schema.get("type") == "string" else ["words"]

    for value in wrong:
        assert_refused(operation.send(api, fields={name: value}), f"$.{name}")


@pytest.mark.parametrize(("operation", "name", "schema"), FIELDS)
def test_a_lone_surrogate_in_any_field(api, operation, name, schema):
    for text in ("\ud800", "\udc00", "\ud83d and more"):
        value = [text] if schema.get("type") == "array" else text
        assert_refused(operation.send(api, fields={name: value}), "surrogate")


@pytest.mark.parametrize(("operation", "name", "schema"), FIELDS)
def test_no_text_in_any_field_is_a_server_error(mesh, operation, name, schema):
    with mesh.admin.new_actor("admin") as api:
        known = (
            {"operationKey": "probe.chat"} if "operationKey" in operation.body["required"] else {}
        )
        for text in ("", "\0", "a\0b", "\u2028\n", "%s{0}'\"\\", "😀" * 20_000):
            value = [text] if schema.get("type") == "array" else text
            part = api.actor_id if "actors" in operation.path else None
            response = operation.send(api, fields=known | {name: value}, part=part)

            assert response.status_code < 500, response.text
            operation.assert_describes(response)


# A feature has no id to find: it may be switched off before a release names it.
WITH_ID = [each for each in GUARDED if "{" in each.path and "/features/" not in each.path]


@pytest.mark.parametrize("operation", WITH_ID, ids=str)
def test_an_odd_id_is_not_found(api, operation):
    unknown = str(uuid.uuid4())
    odd = ("1", "%00", "%FF", "%ED%A0%80", "%2E%2E", "a%2Fb", "%27", "中", "a" * 20_000)
    own = "OPERATION_NOT_FOUND" if "/operations/{" in operation.path else "NOT_FOUND"

    for part in (unknown, f"{unknown}%0A", unknown.upper(), *odd):
        code = "NOT_FOUND" if "%2F" in part else own  # With a slash, it is another path.
        assert refusal(operation.send(api, part=part)) == (404, code)


@pytest.mark.parametrize("path", ["/none", "/api", f"{RUNS}/", f"{RUNS}//events", "/%00", "/%FF"])
def test_an_unknown_path(api, path):
    assert_refused(api.get(path), "/openapi.json", 404, "NOT_FOUND")


def test_a_wrong_verb_is_told_every_right_one(api):
    response = api.put("/api/agent/memories")

    assert_refused(response, "PUT", 405, "METHOD_NOT_ALLOWED")
    assert response.headers["allow"] == "GET, HEAD, POST"


def test_a_missing_or_odd_idempotency_key(api):
    body = {"operationKey": "probe.chat", "input": {"message": "Hello."}}

    assert_refused(api.post(RUNS, json=body), "Idempotency-Key")
    for key in ("", "k" * 256, "clé".encode(), b"\xff", "a\tb"):
        response = api.post(RUNS, json=body, headers={"Idempotency-Key": key})
        assert_refused(response, "1 to 255 printable ASCII")


def test_an_unknown_operation(api):
    for key in ("probe.nothing", "probe.echo", "Probe.Chat", "probe.*"):
        assert_refused(api.submit("Hello.", key), key, 404, "OPERATION_NOT_FOUND")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (b"null", '"object"'),
        (b'"Hello."', '"object"'),
        (b"{}", '"message" is a required'),
        (b'{"message": ""}', "at /message"),
        (b'{"message": 7}', "at /message"),
        (b'{"message": "Hello.", "colour": 1}', "colour"),
        (b'{"message": "\xff"}', "UTF-8"),
        (b'{"message": "\\ud800"}', "surrogate"),
        (b'{"\\udc00": "Hello."}', "surrogate"),
        (b'{"message": NaN}', "not valid JSON"),
        (b'{"message": 1e999}', "out of range"),
        pytest.param(b'{"message": %b}' % (b"9" * 5000), "out of range", id="long number"),
        pytest.param(nested(MAX_JSON_DEPTH), "does not fit", id="deepest"),
        pytest.param(nested(MAX_JSON_DEPTH + 1), "over 64 levels", id="too deep"),
        pytest.param(nested(400_000), "over 64 levels", id="deeper than any stack"),
    ],
)
def test_an_input_that_does_not_fit(api, given, cause):
    assert_refused(submit_raw(api, given), cause)


def test_a_reason_to_cancel_is_bounded_and_otherwise_kept_as_given(member, model):
    run = member.start(model.script(says("Never.", after=threading.Event())).tag)
    reason = "\0\u2028中".ljust(1000, "😀")

    assert_refused(member.post(f"{run.path}/cancel", json={"reason": reason + "a"}), "1,000")
    run.cancel(reason=reason)

    assert run.events()[-1]["reason"] == reason


def test_a_bad_cursor_for_events(member, model):
    run = member.start(model.script(says("Done.")).tag)
    last, path = run.events()[-1]["sequence"], f"{run.path}/events"

    for cursor in ("x", "-1", "1.0", "1e3", "١", "9" * 30, last + 1):
        assert_refused(member.get(path, params={"after": cursor}), "cursor")
        assert_refused(member.get(path, headers={"Last-Event-ID": str(cursor).encode()}), "cursor")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        *((f"cursor={cursor}", "cursor") for cursor in ("x", "%00", "%FF", "1")),
        *((f"limit={limit}", "limit") for limit in ("", "x", 0, -1, 101, 1.5, 2**32, "1e999")),
        ("page=2", "unknown field `page`"),
    ],
)
def test_a_bad_query_for_a_list(api, query, cause):
    assert_refused(api.get(f"/api/agent/memories?{query}"), cause)


@pytest.mark.parametrize("path", ["/api/admin/deployments", "/api/agent/engines"])
def test_a_bad_cursor_for_a_list_of_names(mesh, path):
    for cursor in ("%00", "%FF", "a%20b"):
        assert_refused(mesh.admin.get(f"{path}?cursor={cursor}"), "cursor")


def test_a_body_may_fill_the_limit_and_begin_with_a_byte_order_mark(member):
    body = "\ufeff{}".encode().ljust(MAX_REQUEST_BYTES)

    assert answer(member.post("/api/agent/sessions", content=body), 201)["sessionId"]


@pytest.mark.parametrize("name", PUBLIC)
def test_no_value_in_any_field_of_an_rpc_is_a_server_error(mesh, name):
    odd = {
        FieldDescriptor.TYPE_STRING: ["", "\0", "😀" * 20_000],
        FieldDescriptor.TYPE_BYTES: [b"\xff", b"\0", b'"\\ud800"', nested(100_000)],
        FieldDescriptor.TYPE_ENUM: [-1, 99],
        FieldDescriptor.TYPE_UINT32: [0, 2**32 - 1],
        FieldDescriptor.TYPE_UINT64: [2**64 - 1],
    }
    with mesh.admin.new_actor("admin") as api:
        # So that the odd value is the only thing wrong, and is reached.
        good = {"operation_key": "probe.chat", "idempotency_key": "k", "id": api.actor_id}
        good |= {"input_json": b'{"message": "Hello."}', "kind": 1, "text": "a", "query": "a"}
        good["run_id"] = api.start("Hello.").id
        fields = RPCS[name].input_type.fields
        if any(field.name == "source_id" for field in fields):
            good |= {"kind": "probe.note", "source_id": "n", "actor_id": api.actor_id}
        request = {field.name: good[field.name] for field in fields if field.name in good}

        for field in fields:
            for value in odd.get(field.type, ()):
                given = request | {field.name: [value] if field.is_repeated else value}
                status, _ = rpc_refusal(mesh, api.token, name, **given) or ("OK", "")
                assert status not in ("INTERNAL", "UNKNOWN", "UNAVAILABLE"), field.name


def test_the_services_hold_grpc_callers_to_the_limits_too(mesh, api):
    def create(**fields):
        good = {"operation_key": "probe.chat", "idempotency_key": "k"}
        good["input_json"] = b'{"message": "Hello."}'
        return rpc_refusal(mesh, api.token, "CreateRun", **good | fields)

    invalid = ("INVALID_ARGUMENT", "INVALID_INPUT")
    large = json.dumps({"message": "a" * MAX_REQUEST_BYTES}).encode()
    assert create(input_json=large) == ("INVALID_ARGUMENT", "PAYLOAD_TOO_LARGE")
    assert create(input_json=b"") == create(input_json=b"{") == invalid
    assert create(idempotency_key="") == create(if_busy=99) == invalid
    assert rpc_refusal(mesh, api.token, "CreateMemory", text="No kind.") == invalid
    not_utf8 = b"\x08\x01\x12\x01\xff"
    assert rpc_refusal(mesh, api.token, "CreateMemory", not_utf8) == invalid
