"""Structured logs: one JSON object a line on standard error."""

import logging
import sys
import traceback
from datetime import UTC, datetime

import msgspec

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _JsonFormatter(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "service": self._service,
            "message": record.getMessage().encode(errors="replace").decode(),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS},
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's text may quote a prompt or an argument, so only its place is logged.
            frames = traceback.extract_tb(error.__traceback__)
            line["exception"] = type(error).__qualname__
            line["traceback"] = [f"{at.filename}:{at.lineno} in {at.name}" for at in frames]
        return msgspec.json.encode(line, enc_hook=str).decode()


def start_logging(service: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter(service))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


def set_level(level: str) -> None:
    """Libraries stay at `warning`: below it they log URLs and payloads."""
    log.setLevel(level.upper())


log = logging.getLogger("backstay")
