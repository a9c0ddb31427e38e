"""Agents' text, made fit to quote."""


def from_system(text: str) -> str:
    r"""An argument or a file's name as text. What the locale could not decode is read as UTF-8.

    >>> from_system("caf\udcc3\udca9")
    'café'
    """
    return text.encode(errors="surrogateescape").decode(errors="replace")


def printable(text: str, limit: int | None = None) -> str:
    r"""One line with no control characters, cut to `limit` characters.

    >>> printable("red\x1b[31m\n  text", 12)
    'red [31m te…'
    """
    shown = text if limit is None else text[: 4 * limit]
    shown = " ".join(shown.split())
    if not shown.isprintable():
        shown = " ".join("".join(c if c.isprintable() else " " for c in shown).split())
    if limit is not None and (len(shown) > limit or len(text) > 4 * limit):
        return shown[: limit - 1] + "…"
    return shown
