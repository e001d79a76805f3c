"""Text for a terminal, where users' words must stay text."""

_HARMLESS = "\u200c\u200d\xa0\u202f\u3000"  # joiners and spaces that ordinary writing has


def printable(value: object) -> str:
    """One line, with escapes and other control characters spelt out."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in _HARMLESS else repr(c)[1:-1] for c in text)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
