"""Asks PaddleOCR's HTTP serving for the lines of one page."""

import base64

import msgspec
from msgspec import Struct

from backstay.agent.v1.events_pb2 import USAGE_SOURCE_PROVIDER_REPORTED, Usage
from backstay.errors import Code
from backstay.internal.store.v1.log_pb2 import Quote
from backstay.shared.asking.posted import PostedStep
from backstay.shared.asking.tokens import quote
from backstay.shared.capacity import Capacity
from backstay.shared.models import ModelClient
from backstay.shared.models.faults import Fault
from backstay.shared.release import Deployment
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Findings
from document_service.pages import Line, Point, around

# The page is upright already, and boxes must be in its coordinates.
_FIXED = {"fileType": 1, "useDocOrientationClassify": False, "useDocUnwarping": False}


class _Lines(Struct):
    rec_texts: list[str]
    rec_scores: list[float]
    rec_polys: list[list[Point]]


class _Page(Struct, rename="camel"):
    pruned_result: _Lines


class _Result(Struct, rename="camel"):
    ocr_results: tuple[_Page]


class _Response(Struct):
    result: _Result


class PaddleStep(PostedStep[list[Line]]):
    path = "ocr"

    def __init__(
        self, models: ModelClient, capacity: Capacity, run: ActiveRun, step_id: str, jpeg: bytes
    ) -> None:
        super().__init__(models, capacity, run, step_id, None)
        self._needs = {"paddleocr"}
        self._file = base64.b64encode(jpeg).decode()

    def _encode(self, deployment: Deployment) -> tuple[bytes, Findings, Quote]:
        body = deployment.parameters | _FIXED | {"visualize": False, "file": self._file}
        return msgspec.json.encode(body), Findings(), quote(deployment, 0, 0)

    async def _read(self, response: bytes) -> tuple[list[Line], Usage]:
        try:
            found = (
                msgspec.json.decode(response, type=_Response).result.ocr_results[0].pruned_result
            )
            parts = zip(found.rec_texts, found.rec_polys, found.rec_scores, strict=True)
            lines = [Line(text, around(corners), round(score, 3)) for text, corners, score in parts]
        except (msgspec.DecodeError, ValueError, RecursionError):
            predicate = "did not answer as PaddleOCR's OCR pipeline does. Check its endpoint."
            raise Fault(Code.PROVIDER_REJECTED, predicate) from None
        placed = [line for line in lines if line.box.width and line.box.height]
        return placed, Usage(source=USAGE_SOURCE_PROVIDER_REPORTED, pages=1)
