"""A client operation: one whose loop and tools run in a web page."""

from typing import Any

from msgspec.structs import asdict, replace

from backstay.shared.limits import MAX_CLIENT_SESSION_SECONDS
from backstay.shared.project import fields
from backstay.shared.project.problems import Place
from backstay.shared.release import CLIENT_NAME, ClientTerms, Operation, is_template

# The rest are about a loop that runs here.
_APPLICABLE = {
    *("client", "instructions", "route", "description", "budget", "permission", *fields.ACCESS),
    *("max_images", "max_input_bytes", "max_output_bytes", "timeout_seconds"),
    *("classification", "data_policy"),
}
_HOST = r"([a-z0-9.-]+|\[[0-9a-f:]+\])"
_origin = fields.matching(
    rf"http://{_HOST}(:(?!80$)\d+)?|https://{_HOST}(:(?!443$)\d+)?",
    "Write it as a browser does, such as https://app.example.com: in lower case, "
    "with no path, no * and no default port.",
)
_tool = fields.matching(
    CLIENT_NAME, "Write a function's name: 1 to 64 ASCII letters, digits, - or _."
)


def read_client(value: Any, place: Place) -> ClientTerms | None:
    checks: dict[str, fields.Check[Any]] = {
        "origins": fields.list_of(_origin),
        "tools": fields.list_of(_tool),
        "session_seconds": fields.count_up_to(MAX_CLIENT_SESSION_SECONDS),
    }
    found = fields.read_fields(value, place, checks, required=["origins"])
    if found.get("origins") == ():
        place.at("origins").report("`origins` is empty, so no page could use it. List one.")
    return ClientTerms(**found) if "origins" in found else None


def as_client_operation(operation: Operation, given: dict[str, Any], place: Place) -> Operation:
    usual = asdict(Operation(key=operation.key, permission="", instructions="", route=""))
    unusual = [name for name, value in asdict(operation).items() if value != usual[name]]
    for name in [*unusual, "workflow"]:
        if name not in _APPLICABLE and given.get(name) is not None:
            place.at(name).report(
                f"A client operation's loop runs in the page, so it has no `{name}`. Remove it."
            )
    if is_template(operation.instructions):
        place.at("instructions").report(
            "A client operation has no input, so its `instructions` are no template. "
            "Remove the {{, {% or {#."
        )
    return replace(operation, engine="client")
