"""JSON messages out of a stream of bytes that may hold anything else as well."""

import json
from collections.abc import Iterator

from luma_runtime._agents.fields import Message

MAX_LINE_BYTES = 32_000_000  # real lines carry whole files and images, and reach a few million


class Framer:
    """Reads JSON lines, and documents that are indented over many lines."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._too_long = False
        self._document = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Message]:
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            self._extend(chunk[start:end])
            line, self._line, self._too_long = self._line, bytearray(), False
            start = end + 1
            if line:
                yield from self._read(line)
        self._extend(chunk[start:])

    def interject(self, messages: list[Message]) -> bytes:
        """Lines to add to this stream, set apart from a line that is half written."""
        lines = "".join(json.dumps(message) + "\n" for message in messages).encode()
        return b"\n" + lines if lines and (self._line or self._too_long) else lines

    def _extend(self, piece: bytes) -> None:
        if self._too_long or len(self._line) + len(piece) > MAX_LINE_BYTES:
            self._too_long = True
            self._line.clear()
        else:
            self._line += piece

    def _read(self, line: bytearray) -> list[Message]:
        # Only the outermost brackets of an indented document are in the first column.
        if line[0] in b"{[" and not line[1:].strip():
            self._document = line
            return []
        if self._document and line[0] in b" \t}]":
            self._document += line
            if len(self._document) > MAX_LINE_BYTES:
                self._document.clear()
            elif line[0] in b"}]":
                document, self._document = self._document, bytearray()
                return _parse(document)
            return []
        messages = _parse(line)
        if messages:
            self._document.clear()
        return messages


def _parse(data: bytearray) -> list[Message]:
    if not data.lstrip().startswith((b"{", b"[")):
        return []
    try:
        value = json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return []
    return [item for item in (value if type(value) is list else [value]) if type(item) is dict]
