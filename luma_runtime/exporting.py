"""What exporters share."""

from luma_runtime._instrument.untraced import untraced
from luma_runtime._report.report import Report
from luma_runtime._telemetry.traces import group_traces
from luma_runtime._telemetry.worker import BatchWorker

__all__ = ["BatchWorker", "Report", "group_traces", "untraced"]
