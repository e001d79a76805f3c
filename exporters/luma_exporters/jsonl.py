"""`jsonl:PATH`: an event a line, appended with one write as it ends."""

from collections.abc import Sequence

import orjson

from luma_exporters._paths import opening
from luma_runtime import Event, ExporterContext, Summary


class JSONLExporter:
    def __init__(self, target: str | None, context: ExporterContext) -> None:
        with opening("jsonl", target) as path:
            self._file = path.open("ab", buffering=0)

    def export(self, events: Sequence[Event]) -> None:
        for event in events:
            self._file.write(event.to_json())

    def flush(self, timeout: float) -> bool:
        return True

    def close(self, summary: Summary, timeout: float) -> None:
        with self._file:
            line = {"type": "metrics", "version": 1, **summary.metrics.to_dict()}
            self._file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
