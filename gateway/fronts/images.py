"""Images that come inside a message. Each becomes an artifact that goes with its session."""

import base64
import hashlib
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from starlette.requests import Request

from backstay.agent.v1.operations_pb2 import Operation
from backstay.errors import BackstayError, Code
from backstay.shared.http_bodies import read_body
from backstay.shared.json_input import parse_as
from backstay.shared.limits import MAX_BODY_WITH_IMAGES_BYTES, MAX_REQUEST_BYTES
from gateway.fronts.caller import Caller

_BASE64 = f"{string.ascii_letters}{string.digits}+/=".encode()
_FILE_NAME = "sent-in-a-message"


class Image(NamedTuple):
    media_type: str
    data: bytes

    @classmethod
    def of_url(cls, url: str) -> "Image":
        head, _, encoded = url.partition(";base64,")
        if not (head.startswith("data:image/") and encoded):
            raise _invalid("An image has to be a `data:image/...;base64,` URL. None is fetched.")
        return cls.of_base64(head.removeprefix("data:"), encoded)

    @classmethod
    def of_base64(cls, media_type: str, encoded: str) -> "Image":
        try:
            return cls(media_type, base64.b64decode(encoded, validate=True))
        except ValueError:
            raise _invalid("An image is not valid base64.") from None


async def read_with_images(request: Request, caller: Caller) -> bytes:
    """Only an actor may send more than the usual size, and only of what costs little to parse."""
    if int(request.headers.get("content-length", MAX_BODY_WITH_IMAGES_BYTES)) > MAX_REQUEST_BYTES:
        await caller.confirm()
    body = await read_body(request, MAX_BODY_WITH_IMAGES_BYTES)
    if len(body.translate(None, _BASE64)) > MAX_REQUEST_BYTES:
        message = f"Without its images, the body is over {MAX_REQUEST_BYTES:,} bytes."
        raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)
    return body


async def input_of(
    caller: Caller, operation: Operation, text: str, images: Sequence[Image]
) -> bytes:
    """The text is the message, or the JSON of an operation's own input."""
    if len(images) > (most := operation.max_images):
        takes = f"at most {most}" if most else "no"
        raise _invalid(f"{operation.operation_key} takes {takes} images (`max_images`).")
    given: dict[str, Any]
    if operation.takes_message:
        given = {"message": text or ("(There is no text.)" if images else "")}
    elif images:
        given = parse_as(text.encode(), dict[str, Any], "The input")
    else:
        return text.encode()
    if images:
        given["images"] = [{"artifactId": each} for each in await _stored(caller, images)]
    return msgspec.json.encode(given)


async def _stored(caller: Caller, images: Sequence[Image]) -> list[str]:
    """One that came lately is used again, so that a repeat is the same request."""
    newest = (await caller.call("ListArtifacts", limit=100)).artifacts
    ids = {each.sha256: each.artifact_id for each in newest if each.file_name == _FILE_NAME}
    digests = [hashlib.sha256(image.data).hexdigest() for image in images]
    for digest, image in zip(digests, images, strict=True):
        if digest not in ids:
            ids[digest] = await caller.attach(_FILE_NAME, image.media_type, image.data)
    return [ids[digest] for digest in digests]


def _invalid(message: str) -> BackstayError:
    return BackstayError(Code.INVALID_INPUT, message)
