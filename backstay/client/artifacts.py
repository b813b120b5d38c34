"""The calls about artifacts, as data like those of `calls`, and the requests of an upload."""

import mimetypes
from collections.abc import Iterator
from contextlib import nullcontext
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from google.protobuf.message import Message

from backstay.agent.v1 import artifacts_pb2 as messages
from backstay.client.arguments import build, invalid
from backstay.client.calls import Call, Page, deletion, field_of, listing
from backstay.client.mirrors import convert
from backstay.client.records import Artifact, ArtifactLink

Content = bytes | PathLike[str] | BinaryIO

TRANSFER_SECONDS = 3600
_CHUNK_BYTES = 256 * 1024


def get_artifact(artifact_id: str) -> Call[Artifact]:
    """Reads an artifact's type, name, size and digest."""
    return Call(build(messages.GetArtifactRequest, artifact_id=artifact_id), field_of("artifact"))


def list_artifacts(*, page_size: int | None = None) -> Call[Page[Artifact]]:
    """Iterates over the caller's artifacts, newest first."""
    return listing(messages.ListArtifactsRequest, "artifacts", limit=page_size)


def create_artifact_link(
    artifact_id: str, *, expires_in_seconds: int | None = None
) -> Call[ArtifactLink]:
    """Makes a link on the gateway that downloads without a token, by default for 60 seconds."""
    request = build(
        messages.CreateArtifactLinkRequest,
        artifact_id=artifact_id,
        expires_in_seconds=expires_in_seconds,
    )
    return Call(request, convert)


def delete_artifact(artifact_id: str) -> Call[None]:
    """Erases an artifact."""
    request = build(messages.DeleteArtifactRequest, artifact_id=artifact_id)
    return deletion(request)


def download_request(artifact_id: str) -> Message:
    return build(messages.DownloadArtifactRequest, artifact_id=artifact_id)


def first_request(content: Content, media_type: str | None, file_name: str | None) -> Message:
    size = None
    if isinstance(content, bytes):
        size = len(content)
    elif isinstance(content, PathLike):
        size, file_name = Path(content).stat().st_size, file_name or Path(content).name
    elif not hasattr(content, "read"):
        raise invalid("content", "must be bytes, a Path or a file opened in binary mode")
    return build(
        messages.UploadArtifactRequest,
        media_type=media_type or mimetypes.guess_type(file_name or "")[0],
        file_name=file_name,
        size_bytes=size,
    )


def upload_requests(first: Message, content: Content) -> Iterator[Message]:
    yield first
    source = BytesIO(content) if isinstance(content, bytes) else content
    with Path(source).open("rb") if isinstance(source, PathLike) else nullcontext(source) as file:
        while (data := file.read(_CHUNK_BYTES)) != b"":
            yield build(messages.UploadArtifactRequest, data=data)
    yield messages.UploadArtifactRequest(last=True)
