"""PaddleOCR's models on this machine: where text is, which way up, and what it says."""

import math
import os
from functools import cached_property, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from cv2.typing import MatLike

from backstay.errors import BackstayError, Code
from document_service.reading.pictures import is_blank

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read at import.

import onnxruntime
from rapidocr import EngineType, OCRVersion
from rapidocr.ch_ppocr_cls import TextClassifier
from rapidocr.ch_ppocr_det import TextDetector
from rapidocr.ch_ppocr_rec import TextRecInput, TextRecognizer

_BUNDLED = Path(str(files("rapidocr"))) / "models"
_SMALLEST_PIXELS = 500_000  # A smaller picture is enlarged, since its text is probably small.
_MARGIN = 16  # Text that touches the edge is often missed.


class _Settings(dict[str, Any]):
    """What RapidOCR's stages read. Each is handed a session, so none of them fetches a model."""

    __getattr__ = dict.get

    def __init__(self, model: Path, **values: Any) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # It would keep the memory of the largest page.
        options.log_severity_level = 4
        try:
            session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception:  # Its errors share no other base.
            raise _unusable(f"The OCR model {model.name} is missing, or is not ONNX.") from None
        super().__init__(values, session=session, engine_type=EngineType.ONNXRUNTIME)


class Models:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def detect(self, image: MatLike, pixels: float) -> list[MatLike]:
        """The four corners of each line, which are looked for at no more than `pixels`."""
        if is_blank(image):
            return []
        area = image.shape[0] * image.shape[1]
        scale = min(3, math.sqrt(min(pixels, max(area, _SMALLEST_PIXELS)) / area))
        size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
        way = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        small = cv2.resize(image, size, interpolation=way)
        right, bottom = (_MARGIN + -side % 32 for side in size)  # It takes multiples of 32.
        paper = np.median(small[::8, ::8], axis=(0, 1)).tolist()
        edges = _MARGIN, bottom, _MARGIN, right
        found = self._detector(cv2.copyMakeBorder(small, *edges, cv2.BORDER_CONSTANT, value=paper))
        return [] if found.boxes is None else list((found.boxes - _MARGIN) / scale)

    def are_upside_down(self, crops: list[MatLike]) -> bool:
        votes = self._classifier(crops).cls_res or []
        return math.fsum(score if label == "180" else -score for label, score in votes) > 0

    def recognise(self, crops: list[MatLike]) -> list[tuple[str, float]]:
        if not crops:
            return []
        found = self._recogniser(TextRecInput(crops))
        return list(zip(found.txts or (), found.scores, strict=True))

    @cached_property
    def _detector(self) -> TextDetector:
        model = self._path("det.onnx", "PP-OCRv6_det_small.onnx")
        return TextDetector(
            _Settings(model, limit_type="max", limit_side_len=math.inf, max_candidates=10_000)
        )

    @cached_property
    def _classifier(self) -> TextClassifier:
        settings = _Settings(_BUNDLED / "ch_ppocr_mobile_v2.0_cls_mobile.onnx", cls_thresh=1)
        settings.update(ocr_version=OCRVersion.PPOCRV4, cls_batch_num=8, label_list=["0", "180"])
        return TextClassifier(settings)

    @cached_property
    def _recogniser(self) -> TextRecognizer:
        settings = _Settings(self._path("rec.onnx", "PP-OCRv6_rec_small.onnx"), lang_type="ch")
        # One line at a time, since a batch is padded to its longest.
        settings.update(rec_batch_num=1, rec_img_shape=[3, 48, 320])
        if "character" not in settings["session"].get_modelmeta().custom_metadata_map:
            if not (self._folder and (keys := self._folder / "keys.txt").is_file()):
                raise _unusable("The OCR model's folder needs keys.txt, with a character a line.")
            settings["rec_keys_path"] = keys
        return TextRecognizer(settings)

    def _path(self, own: str, bundled: str) -> Path:
        return self._folder / own if self._folder else _BUNDLED / bundled


@lru_cache(maxsize=2)
def models_in(folder: Path | None) -> Models:
    return Models(folder)


def _unusable(message: str) -> BackstayError:
    return BackstayError(Code.MODEL_ROUTE_UNAVAILABLE, message)
