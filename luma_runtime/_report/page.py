"""Laying out headings, lines and tables for a terminal."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import IO

from rich.cells import cell_len, chop_cells, set_cell_size

from luma_runtime._values.terminal import plural, printable

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_WIDEST_CELL = 48
_LEGIBLE_CELL = 14
_NARROWEST_CELL = 6
_NARROWEST_PAGE = 20

Piece = str | tuple[str, str]  # text, or text and its style
_Span = tuple[str, str]  # printable text, and its style


class Page:
    """All text passes through `printable` here, so no caller can forget it.

    With a `width`, lines are wrapped and tables are narrowed to fit it.
    """

    def __init__(self, *, color: bool, width: int | None = None) -> None:
        self._width = width and max(width, _NARROWEST_PAGE)
        self._color = color
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines) + "\n"

    def heading(self, title: str, note: str = "") -> None:
        self._lines.append("")
        self.line((title, "bold"), (f"  {note}" if note else "", "dim"), indent=0)

    def line(self, *pieces: Piece, indent: int = 2) -> None:
        spans = [_span(piece) for piece in pieces]
        for number, line in enumerate(
            _wrap(spans, self._width - indent) if self._width else [spans]
        ):
            self._write(line, indent + 2 * bool(number))

    def gap(self) -> None:
        self._lines.append("")

    def table(self, header: Sequence[str], rows: Sequence[Sequence[Piece]]) -> None:
        """Marks before a title: `>` aligns its column to the right. Where room is short, a
        column marked `~` is left out at once, and one marked `?` before names become illegible.
        """
        titles: list[Piece] = [(title.lstrip("~?>"), "dim") for title in header]
        cells = [[_span(piece) for piece in row] for row in (titles, *rows)]
        widths = {
            column: min(max(cell_len(row[column][0]) for row in cells), _WIDEST_CELL)
            for column in range(len(header))
        }
        if self._width:
            _narrow(widths, header, self._width)
        for row in cells:
            spans: list[_Span] = []
            for column, width in widths.items():
                text, style = row[column]
                if cell_len(text) > width:
                    text = set_cell_size(text, width - 1) + "…"
                padded = [(text, style), (" " * (width - cell_len(text)), "")]
                spans += (*(padded[::-1] if ">" in header[column] else padded), ("  ", ""))
            self._write(spans, 2)

    def more(self, hidden: int, noun: str) -> None:
        if hidden > 0:
            self.line((f"and {plural(hidden, f'more {noun}')}", "dim"))

    def _write(self, spans: Sequence[_Span], indent: int) -> None:
        painted = (
            f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._color and style and text else text
            for text, style in spans
        )
        self._lines.append((" " * indent + "".join(painted)).rstrip())


def _span(piece: Piece) -> _Span:
    text, style = (piece, "") if isinstance(piece, str) else piece
    return printable(text), style


def _wrap(spans: Sequence[_Span], width: int) -> Iterator[list[_Span]]:
    """Lines after the first are two cells shorter, for their indent."""
    line: list[_Span] = []
    room = width
    for text, style in spans:
        line.append(("", style))
        for word in re.findall(r" *[^ ]+| +", text):
            for part in chop_cells(word, width - 2):
                if cell_len(part) > room:
                    yield line
                    line, room, part = [("", style)], width - 2, part.lstrip(" ")
                line[-1] = (line[-1][0] + part, style)
                room -= cell_len(part)
    yield line


def _narrow(widths: dict[int, int], header: Sequence[str], room: int) -> None:
    """Drop columns from `widths`, and shorten those of text. A number is never cut."""

    def excess(longest_text: int = _WIDEST_CELL) -> int:
        cut = (w if ">" in header[c] else min(w, longest_text) for c, w in widths.items())
        return sum(width + 2 for width in cut if width) - room

    for mark, longest_text in (("~", _WIDEST_CELL), ("?", _LEGIBLE_CELL)):
        if excess(longest_text) > 0:
            for column in [column for column in widths if mark in header[column]]:
                del widths[column]
    texts = [column for column in widths if ">" not in header[column]]
    while texts and excess() > 0:
        widest = max(texts, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST_CELL:
            return
        widths[widest] -= 1


def terminal_width(stream: IO[str]) -> int | None:
    """`None` for a file or a pipe, whose lines stay whole."""
    try:
        return os.get_terminal_size(stream.fileno()).columns or None
    except (AttributeError, OSError, ValueError):
        return None


def bar(share: float, width: int = 16) -> str:
    filled = min(width, max(round(share * width), share > 0))
    return "█" * filled + "░" * (width - filled)
