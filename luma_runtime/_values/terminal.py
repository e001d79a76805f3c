"""Writing users' text to a terminal so that it stays text."""


def printable(value: object) -> str:
    """One line, with escapes and other control characters spelt out."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
