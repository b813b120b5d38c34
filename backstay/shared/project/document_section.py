"""Reads the `documents` section of `backstay.yaml`, and declares the built-in operations."""

from functools import partial
from typing import Any

from backstay.shared.project import fields
from backstay.shared.project.problems import Place
from backstay.shared.project.runtime_sections import Section, built_in, source_input
from backstay.shared.release import JsonSchema, Operation
from backstay.shared.runtimes.document_settings import (
    ADAPTERS,
    PURPOSES,
    RESULTS,
    DocumentSettings,
    Reader,
)

_RANGE = "[1-9][0-9]{0,5}(-([1-9][0-9]{0,5})?)?"
_INPUT = source_input(
    pages={
        "type": "string",
        "description": "Such as 1-3,7,10-. The default is all.",
        "pattern": f"^{_RANGE}(, ?{_RANGE})*$",
        "maxLength": 30_000,
    },
    results={
        "type": "array",
        "description": "The files to make.",
        "items": {"type": "string", "enum": list(RESULTS)},
        "uniqueItems": True,
    },
    textLayer={"type": "boolean", "description": "False ignores a PDF's own text."},
    sensitive={"type": "boolean", "description": "True keeps the pages off public servers."},
)
_COUNT, _TEXT = {"type": "integer"}, {"type": "string"}


def _record(*optional: str, **properties: JsonSchema) -> JsonSchema:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


_ARTIFACT = _record(artifactId=_TEXT, mediaType=_TEXT, sizeBytes=_COUNT)
_OUTPUT = _record(
    "nextPage",
    source=_record(artifactId=_TEXT),
    text=_TEXT,
    nextPage=_COUNT,
    pages=_COUNT,
    pagesRead=_COUNT,
    pagesRecognised=_COUNT,
    tables=_COUNT,
    results=_record(*RESULTS, **dict.fromkeys(RESULTS, _ARTIFACT)),
)


def read_documents(section: Section) -> tuple[DocumentSettings, list[Operation]]:
    settings = DocumentSettings(**section.read({"readers": partial(_readers, section)}))
    return settings, [
        built_in(
            key,
            description=f"{purpose.description} If there is a nextPage, the text stops before it.",
            input=_INPUT,
            output=_OUTPUT,
            route=settings.readers.get(key, Reader()).route or "",
            timeout_seconds=purpose.hours * 3600,
        )
        for key, purpose in PURPOSES.items()
    ]


def _readers(section: Section, value: Any, place: Place) -> dict[str, Reader]:
    check_key = fields.reference("operation", PURPOSES, f"They are {', '.join(PURPOSES)}.")
    checks: dict[str, fields.Check[Any]] = {
        "route": partial(_route, section),
        "prompt": fields.text,
        "model": partial(_folder, section),
    }
    return {
        key: Reader(**fields.read_fields(given, here, checks))
        for key, given, here in fields.entries(value, place)
        if check_key(key, here.beside())
    }


def _route(section: Section, value: Any, place: Place) -> str | None:
    routes, deployments = section.config.routes, section.config.deployments
    if route := fields.reference("route", routes, "Add it to `routes`.")(value, place):
        for name in routes[route]:
            if name in deployments and not set(ADAPTERS) & set(deployments[name].capabilities):
                place.report(
                    f"The deployment `{name}` cannot read pages. "
                    "Give it `capabilities: [vision]`, or `[paddleocr]` for PaddleOCR's serving."
                )
    return route


def _folder(section: Section, value: Any, place: Place) -> str | None:
    """It is not looked at, since only the document service need have it."""
    folder = fields.text(value, place)
    return str((section.directory / folder).resolve()) if folder else None
