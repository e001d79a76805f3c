"""OTLP's protobuf encoding. The SDK's span objects would cost five times as much as filling it."""

from collections.abc import Sequence
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from luma_exporters import _spans
from luma_runtime import Event


def request(resource: _spans.Attributes, events: Sequence[Event]) -> ExportTraceServiceRequest:
    message = ExportTraceServiceRequest()
    resource_spans = message.resource_spans.add()
    _fill(resource_spans.resource.attributes, resource)
    scope_spans = resource_spans.scope_spans.add()
    scope_spans.scope.name = _spans.SCOPE
    add_span, id_bytes = scope_spans.spans.add, _spans.id_bytes
    for event in events:
        span: Any = add_span()
        span.trace_id = id_bytes(event.trace_id, 16)
        span.span_id = id_bytes(event.span_id, 8)
        span.parent_span_id = id_bytes(event.parent_span_id, 8)
        span.name = event.name
        span.kind = _spans.span_kind(event)
        span.start_time_unix_nano, span.end_time_unix_nano = _spans.times(event)
        if event.ok:
            span.status.code = _spans.OK
        else:
            span.status.code, span.status.message = _spans.ERROR, event.error or ""
        _fill(span.attributes, _spans.attributes(event))
    return message


def _fill(pairs: Any, attributes: _spans.Attributes) -> None:
    add = pairs.add
    for key, value in attributes.items():
        pair = add()
        pair.key = key
        if type(value) is str:
            pair.value.string_value = value
        elif type(value) is int:
            pair.value.int_value = value
        else:
            _set(pair.value, value)


def _set(target: Any, value: Any) -> None:
    if type(value) is list:
        target.array_value.SetInParent()
        for item in value:
            _set(target.array_value.values.add(), item)
    else:
        setattr(target, _FIELDS[type(value)], value)


_FIELDS = {str: "string_value", int: "int_value", float: "double_value", bool: "bool_value"}
