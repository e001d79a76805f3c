"""An OTLP receiver that counts distinct spans for each path. A GET takes the count."""

import gzip
from collections import defaultdict
from contextlib import contextmanager

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.server import Answer, Server


@contextmanager
def collector():
    seen = defaultdict(set)

    def answer(request):
        server.received.clear()
        if request.method == "GET":
            return Answer(str(len(seen.pop(request.path, ()))).encode())
        body = (
            gzip.decompress(request.body) if request.headers["content-encoding"] else request.body
        )
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            seen[request.path].update(
                s.span_id for scope in resource.scope_spans for s in scope.spans
            )
        return Answer(content_type="application/x-protobuf")

    with Server(answer) as server:
        yield server.url
