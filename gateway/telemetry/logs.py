"""Logging: a JSON object a line, with the request's id, or plain text on a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime

from gateway.settings import Settings
from gateway.telemetry import trace


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if request_id := trace.request_id():
            line["request_id"] = request_id
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    if settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty()):
        handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, format="%(message)s", handlers=[handler], force=True)
    # Only our own level moves: at `debug`, libraries log headers, and so keys.
    logging.getLogger("gateway").setLevel(settings.log_level.upper())
    # The client gets this as a 400.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
