"""The client keeps up with the protos, and its two halves with each other."""

import dataclasses
import inspect
import re
from pathlib import Path
from typing import get_args

import pytest
from google.protobuf.message_factory import GetMessageClass

from backstay import client as api
from backstay.agent.v1 import events_pb2, runs_pb2
from backstay.client.events import read_event
from backstay.client.mirrors import MIRRORS, convert
from backstay.enum_words import enum_words
from backstay.memory.v1 import memories_pb2
from tests.client.messages import RUN_ID, delta, event

KINDS = list(events_pb2.RunEvent.DESCRIPTOR.oneofs_by_name["kind"].fields)
MANUAL = (Path(__file__).parents[2] / "docs/client.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_every_event_kind_has_an_exported_and_documented_class(kind):
    converted = read_event(event(3, **{kind.name: {}}))

    assert type(converted) is getattr(api, kind.message_type.name)
    assert (converted.run_id, converted.sequence) == (RUN_ID, 3)
    assert converted.type == kind.name.replace("_", ".", 1).replace("_", "-")
    assert f"| `{kind.message_type.name}` | `{converted.type}` |" in MANUAL


@pytest.mark.parametrize("message_type", MIRRORS, ids=lambda kind: kind.__name__)
def test_a_mirror_has_the_fields_of_its_message(message_type):
    mirror, fields = MIRRORS[message_type], message_type.DESCRIPTOR.fields

    assert mirror.__name__ in api.__all__
    assert set(mirror.__match_args__) == {field.name for field in fields}
    for nested in filter(None, (field.message_type for field in fields)):
        assert nested.name == "Timestamp" or GetMessageClass(nested) in MIRRORS


@pytest.mark.parametrize(
    ("literal", "enum"),
    [
        (api.RunStatus, runs_pb2.RunStatus),
        (api.IfBusy, runs_pb2.IfBusy),
        (api.UsageSource, events_pb2.UsageSource),
        (api.MemoryKind, memories_pb2.MemoryKind),
    ],
)
def test_a_literal_has_the_values_of_its_enum(literal, enum):
    assert {*get_args(literal), "unknown"} == {*enum_words(enum.DESCRIPTOR).values(), "unknown"}


def test_a_newer_enum_value_is_unknown():
    assert convert(runs_pb2.Run(status=99)).status == "unknown"


def test_an_absent_count_is_not_zero():
    usage = {"source": "USAGE_SOURCE_PROVIDER_REPORTED", "input_tokens": 5, "output_tokens": 0}

    converted = read_event(event(1, usage_reported={"usage": usage}))

    assert converted.usage == api.Usage("provider-reported", 5, 0, None, None)


def test_events_are_frozen_values_that_match():
    error = {"code": "RUN_TIMEOUT", "message": "Too long."}
    failed = read_event(event(2, run_failed={"error": error, "unfinished_commands": ["c"]}))

    def describe(happened):
        match happened:
            case api.OutputDelta(_, text):
                return text
            case api.RunFailed(api.ErrorDetail(code=code), unfinished_commands=commands):
                return code, commands

    assert describe(read_event(delta(1, "Hi"))) == "Hi"
    assert describe(failed) == ("RUN_TIMEOUT", ("c",))
    assert len({failed, dataclasses.replace(failed)}) == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        failed.sequence = 3


def surface(cls):
    return {
        name: list(inspect.signature(member).parameters.values())
        for name, member in inspect.getmembers(cls, callable)
        if not name.startswith("_")
    }


@pytest.mark.parametrize(
    ("blocking", "asynchronous"), [(api.Client, api.AsyncClient), (api.Run, api.AsyncRun)]
)
def test_both_clients_have_the_same_documented_methods(blocking, asynchronous):
    assert surface(blocking) == surface(asynchronous)
    assert set(surface(blocking)) <= set(re.findall(r"(\w+)\(", MANUAL))


def test_help_shows_the_real_parameters(client):
    assert list(inspect.signature(client.search_memories).parameters) == ["query", "limit"]
