"""`Report`: the text report, for an exporter to feed."""

from luma_runtime._report.analysis import ROWS, Analysis
from luma_runtime._telemetry.inbox import Inbox
from luma_runtime._values.events import Event, as_record


class Report:
    """Takes events from any thread, in bounded memory, and renders what they show."""

    def __init__(self) -> None:
        from luma_runtime._report.text import render  # loads rich, which few exporters need

        self._render = render
        self._analysis = Analysis()
        self._inbox: Inbox[Event] = Inbox()

    def add(self, event: Event) -> None:
        self._inbox.put(event, self._fold)

    def render(self, *, color: bool = False) -> str:
        """What failed and why, then cost, then time. `color` adds terminal colours."""
        with self._inbox.folded(self._fold):
            return self._render(self._analysis.to_dict(), color=color, rows=ROWS)

    def _fold(self, event: Event) -> None:
        self._analysis.add(as_record(event))
