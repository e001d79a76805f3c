"""What exporters share."""

from luma_runtime._instrument.untraced import untraced
from luma_runtime._report.report import Report
from luma_runtime._telemetry.traces import group_traces

__all__ = ["Report", "group_traces", "untraced"]
