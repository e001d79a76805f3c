"""Laying out headings, lines and tables for a terminal."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from luma_runtime._values.terminal import printable

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_WIDEST_CELL = 48

Piece = str | tuple[str, str]  # text, or text and its style


class Page:
    """All text passes through `printable` here, so no caller can forget it."""

    def __init__(self, *, color: bool) -> None:
        self._color = color
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines) + "\n"

    def heading(self, title: str, note: str = "") -> None:
        self._lines.append("")
        self.line((title, "bold"), (f"  {note}" if note else "", "dim"), indent=0)

    def line(self, *pieces: Piece, indent: int = 2) -> None:
        self._lines.append((" " * indent + "".join(map(self._paint, pieces))).rstrip())

    def gap(self) -> None:
        self._lines.append("")

    def table(self, header: Sequence[str], rows: Sequence[Sequence[Piece]]) -> None:
        """A heading that begins with `>` aligns its column to the right."""
        titles: list[Piece] = [(title.removeprefix(">"), "dim") for title in header]
        cells = [[_cell(piece) for piece in row] for row in (titles, *rows)]
        widths = [max(cell_len(text) for text, _ in column) for column in zip(*cells, strict=True)]
        for row in cells:
            pieces: list[Piece] = []
            for (text, style), width, title in zip(row, widths, header, strict=True):
                padding = " " * (width - cell_len(text))
                aligned = (padding, (text, style)) if title[:1] == ">" else ((text, style), padding)
                pieces += (*aligned, "  ")
            self.line(*pieces)

    def more(self, hidden: int, what: str) -> None:
        if hidden > 0:
            self.line((f"and {hidden:,} more {what}", "dim"))

    def _paint(self, piece: Piece) -> str:
        text, style = (piece, "") if isinstance(piece, str) else piece
        text = printable(text)
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._color and style and text else text


def _cell(piece: Piece) -> tuple[str, str]:
    text, style = (piece, "") if isinstance(piece, str) else piece
    text = printable(text)
    if cell_len(text) > _WIDEST_CELL:
        text = set_cell_size(text, _WIDEST_CELL - 1) + "…"
    return text, style


def bar(share: float, width: int = 16) -> str:
    filled = min(width, max(round(share * width), share > 0))
    return "█" * filled + "░" * (width - filled)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
