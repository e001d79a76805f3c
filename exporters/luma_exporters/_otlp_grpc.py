"""OTLP over gRPC, on the official exporter's channel, with its TLS and other settings.

Its `export` is not used: that takes the SDK's span objects, retries by sleeping, and tells a
rejection from an outage only in its log.
"""

from collections.abc import Sequence
from typing import Any

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

from luma_exporters import _otlp_proto
from luma_exporters._otlp_outcome import Outcome
from luma_exporters._otlp_settings import Settings
from luma_exporters._spans import Attributes
from luma_runtime import Event

_RETRYABLE = (
    "CANCELLED",
    "DEADLINE_EXCEEDED",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNAVAILABLE",
    "DATA_LOSS",
)
_COMPRESSIONS = {
    "none": grpc.Compression.NoCompression,
    "gzip": grpc.Compression.Gzip,
    "deflate": grpc.Compression.Deflate,
}


class GRPCTransport:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        options: Any = (("grpc.max_reconnect_backoff_ms", 1_000),)  # the waiting is ours to do
        self._official: Any = OTLPSpanExporter(
            settings.url,
            headers=settings.headers,
            timeout=settings.timeout,
            compression=_COMPRESSIONS[settings.compression],
            channel_options=options,
        )

    def send(self, resource: Attributes, events: Sequence[Event]) -> Outcome:
        try:
            partial = self._official._client.Export(
                _otlp_proto.request(resource, events),
                metadata=tuple(self._settings.headers.items()),
                timeout=self._settings.timeout,
            ).partial_success
        except grpc.RpcError as error:
            return _failure(error, len(events))
        return Outcome("partial success", partial.error_message, rejected=partial.rejected_spans)

    def close(self) -> None:
        self._official.shutdown()


def _failure(error: Any, count: int) -> Outcome:
    code, detail = error.code().name, error.details() or ""
    asked = dict(error.trailing_metadata() or ()).get("google.rpc.retryinfo-bin")
    if code in _RETRYABLE or (code == "RESOURCE_EXHAUSTED" and asked is not None):
        delay = RetryInfo.FromString(asked or b"").retry_delay.ToMilliseconds() / 1_000
        return Outcome(code, detail, retry_after=max(0, delay))
    return Outcome(code, detail, rejected=count, too_large=code == "RESOURCE_EXHAUSTED")
