"""`console`: the full report on stderr, at close."""

import os
import sys
from collections.abc import Sequence

from luma_runtime import Event, ExporterContext, SettingError, Summary
from luma_runtime.exporting import Report


class ConsoleExporter:
    def __init__(self, target: str | None, context: ExporterContext) -> None:
        if target is not None:
            raise SettingError("the console exporter takes no target; it writes to stderr")
        self._report = Report()

    def export(self, events: Sequence[Event]) -> None:
        for event in events:
            self._report.add(event)

    def flush(self, timeout: float) -> bool:
        return True

    def close(self, summary: Summary, timeout: float) -> None:
        color = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
        sys.stderr.write(self._report.render(color=color))
        sys.stderr.flush()

    def after_fork(self) -> None:
        self._report = Report()
