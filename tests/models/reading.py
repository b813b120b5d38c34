"""Reads a stream in every way that a network could split it, and insists on one outcome."""

from dataclasses import dataclass

from backstay.agent.v1 import events_pb2
from backstay.shared.models import Reply
from backstay.shared.models.faults import Fault
from backstay.shared.models.reader import ReplyReader
from tests.support.scripted_model import DONE, chunk

STOP = chunk(finish="stop") + DONE


@dataclass
class Outcome:
    shown: str
    usage: events_pb2.Usage
    reply: Reply | None = None
    code: str | None = None

    @property
    def calls(self):
        return [(call.name, call.provider_id, call.arguments_json) for call in self.reply.calls]


def read_as(reads, **options):
    shown = []
    reader = ReplyReader(shown.append, **options)
    reply = code = None
    try:
        for received in filter(None, reads):
            before = len(shown)
            reader.feed(received)
            assert len(shown) <= before + 1
            if reader.done:
                break
        reply = reader.finish()
        assert reply.text == "".join(shown)
    except Fault as fault:
        code = fault.code
    assert all(piece.encode() for piece in shown)  # Neither empty nor with a lone surrogate.
    return Outcome("".join(shown), reader.usage.to_message(), reply, code)


def in_pieces(stream, size):
    return [stream[start : start + size] for start in range(0, len(stream), size)]


def read(*parts, **options):
    stream = b"".join(parts)
    outcome = read_as([stream], **options)
    assert read_as(in_pieces(stream, 1), **options) == outcome
    for cut in range(1, len(stream)):
        assert read_as([stream[:cut], stream[cut:]], **options) == outcome, cut
    return outcome


def read_large(*parts):
    """For streams too long to split at every byte."""
    return read_as(in_pieces(b"".join(parts), 1400))


def text(*pieces):
    return b"".join(chunk({"content": piece}) for piece in pieces)


def fragment(arguments=None, name=None, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


def fragments(*each):
    return b"".join(chunk({"tool_calls": [one]}) for one in each)


CALL = fragments(fragment('{"a":1}', "f", index=0, id="x"))
