"""A run's finished pages on disk, so that memory does not grow with their number."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from document_service.pages import Page

encode = msgspec.msgpack.encode
_decode = msgspec.msgpack.Decoder(Page).decode


@dataclass(frozen=True)
class Spool:
    folder: Path

    def put(self, number: int, encoded: bytes) -> None:
        (self.folder / f"{number:06}.page").write_bytes(encoded)

    def pages(self) -> Iterator[Page]:
        return (_decode(path.read_bytes()) for path in sorted(self.folder.glob("*.page")))
