"""Checks what a caller submits as a document."""

import re
import unicodedata
from hashlib import sha256
from typing import cast

from backstay.agent.v1.artifacts_pb2 import Artifact
from backstay.enum_words import enum_words
from backstay.memory.v1 import knowledge_pb2 as messages
from backstay.shared.extraction.isolation import checked_encoding
from backstay.shared.extraction.pages import Format, charset_of, format_of, over_limit
from backstay.shared.failures import invalid
from backstay.shared.limits import MAX_DOCUMENT_BYTES, MAX_REQUEST_BYTES
from memory_service.knowledge.versions import Content

Submission = messages.AddDocumentRequest | messages.ReplaceDocumentRequest

FORMATS = enum_words(messages.DocumentFormat.DESCRIPTOR)
_NAME = re.compile(r"[^\x00-\x1f\x7f-\x9f]{1,255}")
_URL = re.compile(r"https?://[^\s\x00-\x1f]{1,1990}", re.IGNORECASE)


def checked_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name.strip())  # macOS may spell a file's name otherwise.
    if not _NAME.fullmatch(name):
        raise invalid("Give the document a `name` of 1 to 255 characters, on one line.")
    return name


def content_of(request: Submission, name: str, artifact: Artifact | None, actor_id: str) -> Content:
    if request.HasField("url") and not _URL.fullmatch(request.url):
        raise invalid("The url must be an http(s) address of under 2,000 characters.")
    if request.owns_artifact and not (artifact and artifact.actor_id == actor_id):
        raise invalid("With `ownsArtifact`, give an artifact of your own.")
    kind = cast("Format | None", FORMATS.get(request.format))
    if inline := request.HasField("text"):
        text, encoding = request.text.encode(), "utf-8"
        size, digest, most = len(text), sha256(text).hexdigest(), MAX_REQUEST_BYTES
        if kind in ("pdf", "image") or request.encoding:
            raise invalid("A PDF, an image or a file in an `encoding` is given as an artifact.")
        if not request.text.strip():
            raise invalid("The text is blank.")
        kind = kind or format_of(name)
        kind = "text" if kind in (None, "pdf", "image") else kind
    elif artifact:
        size, digest, most = artifact.size_bytes, artifact.sha256, MAX_DOCUMENT_BYTES
        kind = kind or format_of(artifact.file_name) or format_of(name, artifact.media_type)
        label = request.encoding or (kind != "pdf" and charset_of(artifact.media_type))
        encoding = checked_encoding(label) if label else ""
    else:
        raise invalid("Give the document's `text`, or its `artifactId`.")
    if kind is None:
        raise invalid(
            "The artifact's name and media type are not those of text, Markdown, HTML or PDF, "
            "or of a scan. Convert it, or if it is one of these, give its `format`."
        )
    if size > most:
        raise over_limit(f"The document is over {most:,} bytes.")
    return Content(
        format=kind,
        encoding=encoding or None,
        size_bytes=size,
        sha256=digest,
        inline=inline,
        artifact_id=artifact.artifact_id if artifact else None,
        owns_artifact=request.owns_artifact,
        url=request.url or None,
    )
