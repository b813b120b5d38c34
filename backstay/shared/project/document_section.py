"""Reads the `documents` section of `backstay.yaml`, and declares the built-in operations."""

from backstay.shared.project.runtime_sections import Section, built_in, source_input
from backstay.shared.release import Operation
from backstay.shared.runtimes.document_settings import DocumentSettings


def read_documents(section: Section) -> tuple[DocumentSettings, list[Operation]]:
    return DocumentSettings(**section.read({})), [
        built_in("document.ocr.fast", input=source_input())
    ]
