"""Structured logs on standard error: a fixed message, and the particulars as fields.

Log with `log.info("Ready", extra={"partitions": [0, 1]})`.
"""

import logging
import sys
from datetime import UTC, datetime
from typing import Literal

import orjson

from ..schemas.text import printable

Format = Literal["text", "json"]

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_BURST, _PERIOD = 10, 10.0  # lines with one message, and seconds


def configure(level: str = "info", style: Format | None = None) -> None:
    """Without a `style`: text on a terminal, and JSON Lines elsewhere."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(style or ("text" if sys.stderr.isatty() else "json")))
    handler.addFilter(_Throttle())
    # Faust and aiokafka log a hundred errors a second while Kafka is away. The failures that
    # matter reach us as exceptions, so their logs are shown only when debugging.
    libraries = logging.INFO if level == "debug" else logging.CRITICAL + 1
    logging.basicConfig(level=libraries, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("loopwarden").setLevel(level.upper())
    # Faust's services log under the module of the class that extends them.
    logging.getLogger("loopwarden.streams.faust_adapter").setLevel(libraries)


class _Formatter(logging.Formatter):
    def __init__(self, style: Format) -> None:
        super().__init__()
        self._as_json = style == "json"

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), printable(record.getMessage())
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            return _json({"time": time, "level": level, "message": message} | fields)
        pairs = (f"{name}={printable(_json(value))}" for name, value in fields.items())
        return " ".join((time, f"{level.upper():<7}", message, *pairs))


class _Throttle(logging.Filter):
    """Lets a message through only so often. The next line says how many were `suppressed`."""

    def __init__(self) -> None:
        super().__init__()
        self._periods: dict[tuple[str, int], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        began, count = self._periods.get(place, (record.created, 0))
        if record.created - began > _PERIOD:
            if count > _BURST:
                record.suppressed = count - _BURST
            began, count = record.created, 0
        self._periods[place] = began, count + 1
        return count < _BURST


def _json(value: object) -> str:
    return orjson.dumps(value, default=str).decode()
