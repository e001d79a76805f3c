"""Reading OTLP requests back with the official classes."""

import base64
import json
import zlib

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.server import Answer


def decode(request):
    body = request.body
    if encoding := request.headers["content-encoding"]:
        body = zlib.decompress(body, {"gzip": 31, "deflate": 15}[encoding])
    if request.headers["content-type"] == "application/x-protobuf":
        return ExportTraceServiceRequest.FromString(body)

    def ids_as_base64(item):  # OTLP's one departure from protobuf's own JSON
        for key in item.keys() & {"traceId", "spanId", "parentSpanId"}:
            item[key] = base64.b64encode(bytes.fromhex(item[key])).decode()
        return item

    return ParseDict(json.loads(body, object_hook=ids_as_base64), ExportTraceServiceRequest())


def spans_of(message):
    return [s for r in message.resource_spans for scope in r.scope_spans for s in scope.spans]


def attributes_of(item):
    def plain(value):
        kind = value.WhichOneof("value")
        found = getattr(value, kind)
        return [plain(v) for v in found.values] if kind == "array_value" else found

    assert len({pair.key for pair in item.attributes}) == len(item.attributes)
    return {pair.key: plain(pair.value) for pair in item.attributes}


class Accepting:
    """An answer for a `Server` that takes every span."""

    def __init__(self):
        self.spans = []

    def __call__(self, request):
        self.spans += spans_of(decode(request))
        return Answer(content_type="application/x-protobuf")

    @property
    def names(self):
        return sorted(span.name for span in self.spans)
