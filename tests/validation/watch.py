"""Runs `validate`, and keeps all that it gave and recorded."""

from dataclasses import dataclass
from typing import Any

import luma_runtime as luma

SECRET = "zq7marker"  # stands for what a model wrote


@dataclass
class Seen:
    value: Any
    error: luma.ValidationFailed | None
    events: list

    def _rules(self, ok, *severities):
        return [(e.name, e.rule) for e in self.events if e.ok == ok and e.severity in severities]

    @property
    def passed(self):
        return self._rules(True, "error", "warn")

    @property
    def failed(self):
        return self._rules(False, "error")

    @property
    def warned(self):
        return self._rules(False, "warn")

    @property
    def text(self):
        parts = [(event.name, event.error, event.metadata) for event in self.events]
        error = self.error
        return repr((parts, error, error and (error.failures, error.__context__)))

    def extras(self, path, rule):
        """Those of each event of that rule at that path."""
        return [
            {key: value for key, value in e.metadata.items() if key not in ("rule", "severity")}
            for e in self.events
            if (e.name, e.rule) == (path, rule)
        ]


def watch(value, schema, **options):
    """Also checks that the exception names exactly the fatal events."""
    seen = Seen(None, None, [])
    with luma.Runtime(exporters=[]) as runtime:
        runtime.bus.subscribe(seen.events.append)
        try:
            seen.value = luma.validate(value, schema, **options)
        except luma.ValidationFailed as error:
            seen.error = error
    assert list(seen.error.failures if seen.error else ()) == seen.failed
    return seen


def record(**properties):
    return {"type": "object", "properties": properties}
