"""Which call a fragment belongs to, when neither its index nor its id can be relied on."""

import json
from dataclasses import dataclass, field

import msgspec

from backstay.shared.models.arguments import Arguments
from backstay.shared.models.chunks import CallFragment, Function
from backstay.shared.models.replies import RequestedCall
from backstay.shared.models.text import utf8_size
from backstay.shared.surrogates import well_formed

# Counted towards the answer's size for each call, so that empty ones are bounded too.
_CALL_BYTES = 64


@dataclass(slots=True, eq=False)
class _Call:
    index: int | str | None
    # Set when this may be no new call, but that one sent again. Only its end will tell.
    may_repeat: "_Call | None" = None
    name: str = ""
    id: str = ""
    arguments: Arguments = field(default_factory=Arguments)
    extra_content: object = None


class ToolCalls:
    def __init__(self) -> None:
        self.size = 0
        self._calls: list[_Call] = []
        self._by_index: dict[int | str | None, _Call] = {}
        self._by_id: dict[str, _Call] = {}

    def add(self, fragment: CallFragment) -> None:
        function = fragment.function or Function()
        name, call_id = function.name or "", str(fragment.id or "")
        arguments = _as_text(function.arguments)
        if not (name or call_id or arguments or fragment.extra_content):
            return

        call = self._find(fragment.index, call_id)
        if call is None:
            call = self._open(fragment.index)
        elif name and call.name:
            call = self._after_second_name(call, name, call_id, arguments)

        if name and not call.name:
            call.name = name
            self.size += utf8_size(name)
        if call_id and not call.id:
            call.id = call_id
            self._by_id[call_id] = call
            self.size += utf8_size(call_id)
        if arguments:
            self.size -= call.arguments.size
            call.arguments.add(arguments)
            self.size += call.arguments.size
        if fragment.extra_content:
            call.extra_content = fragment.extra_content
            self.size += len(json.dumps(fragment.extra_content))

    def finish(self) -> tuple[list[RequestedCall], list[object]]:
        """The calls, and the `extra_content` of each."""
        requested: dict[_Call, RequestedCall] = {}
        originals: dict[_Call, _Call] = {}
        for call in self._calls:
            blank, arguments = call.arguments.are_blank(), call.arguments.to_json()
            if call.may_repeat:
                original = originals.get(call.may_repeat, call.may_repeat)
                if blank or _same_json(arguments, requested[original].arguments_json):
                    originals[call] = original
                    original.extra_content = original.extra_content or call.extra_content
                    continue
            if call.name or not blank:
                requested[call] = RequestedCall(
                    well_formed(call.name), well_formed(call.id), arguments
                )
        return list(requested.values()), [call.extra_content for call in requested]

    def _find(self, index: int | str | None, call_id: str) -> _Call | None:
        call = self._by_id.get(call_id)
        if index is None:
            return call or (self._calls[-1] if self._calls else None)
        return call if call and call.index == index else self._by_index.get(index)

    def _after_second_name(self, call: _Call, name: str, call_id: str, arguments: str) -> _Call:
        """Some servers repeat the name in every fragment; others put every call at one index."""
        could_start = arguments.lstrip().startswith("{") or not arguments
        if name != call.name or (call_id and call.id and call_id != call.id):
            if could_start or not call.arguments.are_open():
                return self._open(call.index)
        elif could_start and not call.arguments.are_open() and not call.arguments.are_blank():
            return self._open(call.index, may_repeat=call)
        return call

    def _open(self, index: int | str | None, may_repeat: _Call | None = None) -> _Call:
        call = self._by_index[index] = _Call(index, may_repeat)
        self._calls.append(call)
        self.size += _CALL_BYTES
        return call


def _as_text(arguments: object) -> str:
    if isinstance(arguments, str):
        return arguments
    return "" if arguments in (None, {}) else json.dumps(arguments, ensure_ascii=False)


def _same_json(one: bytes | None, other: bytes | None) -> bool:
    if one is None or other is None:
        return False
    # Compared as text, since in Python 1 equals true.
    first, second = (
        msgspec.json.encode(msgspec.json.decode(data), order="sorted") for data in (one, other)
    )
    return first == second
