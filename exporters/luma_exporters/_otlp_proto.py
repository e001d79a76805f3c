"""OTLP's protobuf encoding, by the official message classes. The SDK's spans cost five times more.

Filling a message for each attribute would still take most of an event's time. But a value's own
bytes come last in its pair, and what precedes them depends only on the key, the type and their
length. So the classes serialise that head once, and each span parses heads and values together.
"""

import functools
import struct
from collections.abc import Sequence
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from luma_exporters import _spans
from luma_runtime import Event

_FIELDS = {str: "string_value", int: "int_value", float: "double_value", bool: "bool_value"}
_MOST_HEADS = 4_096
_heads: dict[tuple[str, type, int], bytes] = {}
_double = struct.Struct("<d").pack
_OK = Span(status={"code": _spans.OK}).SerializeToString()  # type: ignore[arg-type]


def request(resource: _spans.Attributes, events: Sequence[Event]) -> ExportTraceServiceRequest:
    message = ExportTraceServiceRequest()
    resource_spans = message.resource_spans.add()
    for key, value in resource.items():
        _set(resource_spans.resource.attributes.add(key=key).value, value)
    scope_spans = resource_spans.scope_spans.add()
    scope_spans.scope.name = _spans.SCOPE
    add_span, id_bytes = scope_spans.spans.add, _spans.id_bytes
    for event in events:
        span: Any = add_span()
        span.MergeFromString(_OK + _pairs(_spans.attributes(event)))
        span.trace_id = id_bytes(event.trace_id, 16)
        span.span_id = id_bytes(event.span_id, 8)
        span.parent_span_id = id_bytes(event.parent_span_id, 8)
        span.name = event.name
        span.kind = _spans.span_kind(event)
        span.start_time_unix_nano, span.end_time_unix_nano = _spans.times(event)
        if not event.ok:
            span.status.code, span.status.message = _spans.ERROR, event.error or ""
    return message


def _pairs(attributes: _spans.Attributes) -> bytes:
    parts = []
    for key, value in attributes.items():
        kind = type(value)
        if kind is str:
            data = value.encode()
        elif kind is float:
            data = _double(value)
        elif kind is list:
            parts.append(_pair(key, value))
            continue
        else:
            data = _varint(value)
        try:
            parts.append(_heads[key, kind, len(data)])
        except KeyError:
            if len(_heads) >= _MOST_HEADS:
                _heads.clear()
            head = _heads[key, kind, len(data)] = _pair(key, value).removesuffix(data)
            parts.append(head)
        parts.append(data)
    return b"".join(parts)


def _pair(key: str, value: Any) -> bytes:
    span = Span()
    _set(span.attributes.add(key=key).value, value)
    return bytes(span.SerializeToString())


def _set(target: Any, value: Any) -> None:
    if type(value) is list:
        target.array_value.SetInParent()
        for item in value:
            _set(target.array_value.values.add(), item)
    else:
        setattr(target, _FIELDS[type(value)], value)


@functools.lru_cache(maxsize=16_384)
def _varint(number: int) -> bytes:
    number &= 2**64 - 1
    data = bytearray()
    while number > 127:
        data.append(number & 127 | 128)
        number >>= 7
    return bytes([*data, number])
