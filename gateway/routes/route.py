"""What ties a REST route to its RPC."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor, MethodDescriptor

# A request's field that HTTP does not show: it lists the fields that the body names.
UPDATE_MASK = "update_mask"


@dataclass(frozen=True)
class Route:
    """The request's fields come from the path, the named headers, and else the body or query."""

    verb: str
    path: str
    rpc: MethodDescriptor
    summary: str
    status: int = 200
    required: tuple[str, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    # The field of the response that is the whole body, if one is.
    body_field: str | None = None
    # String fields that only HTTP has, each made from the rest of the body.
    links: Mapping[str, Callable[[dict[str, Any]], str]] = field(default_factory=dict)
    # Whether the call may be made again when its replica goes away before answering.
    repeatable: bool = True
    # The services that may take it, in order. Without any, the RPC's package says which does.
    services: tuple[str, ...] = ()
    # Tells it from other routes of the same RPC.
    qualifier: str = ""

    @property
    def has_body(self) -> bool:
        return self.verb in ("POST", "PUT", "PATCH")

    def requires(self, header_field: str) -> bool:
        return not self.rpc.input_type.fields_by_name[header_field].has_presence

    @property
    def given_fields(self) -> list[FieldDescriptor]:
        return [
            each
            for each in self.rpc.input_type.fields
            if f"{{{each.name}}}" not in self.path and each.name not in (*self.headers, UPDATE_MASK)
        ]

    @property
    def answer(self) -> Descriptor:
        response = self.rpc.output_type
        inner = self.body_field and response.fields_by_name[self.body_field].message_type
        return inner or response


def rpcs_of(stubs: ModuleType) -> Mapping[str, MethodDescriptor]:
    services = stubs.DESCRIPTOR.services_by_name.values()
    return {rpc.name: rpc for service in services for rpc in service.methods}
