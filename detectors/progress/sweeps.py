"""Recognises pages of a file that were read too long ago for each line to be remembered.

Of each page, the few lines with the lowest digests are remembered for longer. A later page that
overlaps it is likely to have the same lowest lines, wherever it starts.
"""

import re

from xxhash import xxh3_64_intdigest as fingerprint
from xxhash import xxh32_digest as digest

from ..state.memory import RECENT_PAGES_BYTES, Memory

_LEAST_LINES, _MOST_LINES = 8, 2000
_KEPT = 4  # lines of each page


FILE_POSITION = re.compile(
    rb"""sed -n ['"\\]*\d+,\d+p|tail -n ?\+\d+|range":\[\d+,\d+"""
    rb"""|"(?:offset|(?:start|end|from|to)(?:_?[lL]ine)?|line_(?:start|end))":\d+"""
)
_NUMBER = re.compile(rb"\d{1,12}")


def check_and_add_page(memory: Memory, agent: int, position: re.Match[bytes], page: bytes) -> bool:
    """Whether it has gone back to lines that it has read. The page is added to the memory.

    `position` is `FILE_POSITION` in the arguments.
    A line that a recent page had too proves nothing.
    """
    lines = {*page.replace(b"\\n", b"\n").split(b"\n", _MOST_LINES)}
    if len(lines) < _LEAST_LINES:
        return False
    file = fingerprint(_NUMBER.sub(b"", position.string), agent)
    # The first two bytes of the lowest digests are much alike.
    lowest = [each[2:] for each in sorted(digest(line, file) for line in lines)[:_KEPT]]
    earlier, recent = memory.pages[:-RECENT_PAGES_BYTES], memory.pages[-RECENT_PAGES_BYTES:]
    memory.add_page(lowest)
    start = int(_NUMBER.findall(position[0])[0])
    if start > memory.furthest:
        memory.furthest = start
        return False
    known = sum(line in earlier and line not in recent for line in lowest)
    return known >= (1 if memory.window[-1].gain == "nothing" else _KEPT / 2)
