"""The parts of an output that change although nothing happened.

Only what is recognisably an id, a time, a duration, a process or an element ref is masked.
Every other number (a page, a pull request, a percentage) is content. Texts are in lower case.
"""

import re
from functools import lru_cache

_PARTS = {
    b"unit": rb"(?:[mnu]s|\xc2\xb5s|s|secs?|seconds?|m|mins?|minutes?|h|hours?)",
    b"name": rb"""(?:
        p?pid|pgid|process(?:\ group)?(?:\ id|\ pgid)?|thread|goroutine|tid|port|ts|nonce|etag
      | (?:up|run|wall|cpu|date|response|server)?time(?:stamp)?|(?:creat|updat|check)edat
      | attempt|retry|(?:duration|elapsed|latency|took)[a-z_]{0,12}|rate_?limit[_-][a-z_-]{1,20}
      | (?:request|req|trace|span|correlation|chunk|call|message|msg|ray|receipt)[\ _-]?id
    )""",
}

_NOISE = re.compile(
    rb"""
    (?<![a-z0-9])(?=[\w.])(?:
        (?=\d)(?:
            (?P<countdown> (?:\d\d?\ ?%(unit)s\ ?){0,2}
                           [\d:.]{1,12}\ ?[a-z]{0,8}\ (?:remaining|left|to\ go)
                         | [\d.]{1,12}\ ?%(unit)s\ ?(?:of|/)\ ?[\d.]{1,12}\ ?%(unit)s
                         | \d\d?:\d\d:[\d.]{2,6}\ ?(?:of|/)\ ?\d\d?:\d\d:\d\d )
          | \d{4}-\d\d-\d\d[t\ _]\d\d[:_-]\d\d(?:[:_-]\d\d(?:[.,_]\d+)?)?(?:z|[+-]\d\d:?\d\d)?
          | \d\d?:\d\d:\d\d(?:[.,]\d+)?
          | 1[5-9]\d{8}(?:\d{3})?(?:\.\d+)?(?!\d)                       # since the epoch
          | (?![\d.]{1,12}\ ?m\b(?!\ \d\d?s|\ ago))                     # millions or megabytes
            (?:\d{1,9}(?:\.\d{1,20})?\ ?%(unit)s){1,3}(?![a-z])
          | [\d.]{1,12}\ ?(?:it|[kmg]i?b)/s
          | \d[\d,]{0,12}\ (?:to\ \d[\d,]{0,12}\ )?tokens
          | 0x[0-9a-f]{6,16}
          | (?<=[a-z]\[)\d{1,7}(?=\]) | (?<=/proc/)\d+(?:/task/\d+)?    # a process
          | (?<=\[)\d{1,7}(?=\]\ ?[a-z<])                               # an element
          | (?<=localhost:)\d{5} | (?<=127\.0\.0\.1:)\d{5} )
      | (?P<eta> (?:eta|estimated|remaining|lag|in\ about)[a-z_\ ]{0,12}\W{1,4}[\d:.]+\ ?[a-z]* )
      | %(name)s["']?[\ :=\#]{1,3}["']?(?=[a-z_-]{0,24}\d)[\w.:+-]+
      | (?<=_)(?:at|ms)["']?[\ :=]{1,3}["']?\d[\w.:+-]*
      | (?<=[\[@])[a-z]{1,2}\d+(?:e\d+)?(?![\w./]) | (?:ref|uid)=\w+    # an element
      | (?<=/tmp/)[\w.-]+
    )
    """
    % _PARTS,
    re.VERBOSE,
)

_ID = re.compile(
    rb"""
    (?<![a-z0-9])(?=[a-z0-9]{6})(?<!sha256:)(?:                 # keep digests of clipped content
        [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}
      | (?=[a-f]{0,64}\d)(?=\d{0,64}[a-f])[0-9a-f]{6,}(?![a-z0-9])
      | (?<=[a-z][_-])[0-9a-f]{8,}(?![a-z0-9])
      | (?=[a-z]{0,64}\d{1,64}[a-z]{1,64}\d)[a-z0-9]{10,}
      | (?<=[a-z]_)(?=[a-z]{0,64}\d)[a-z0-9]{12,}
    )
    """,
    re.VERBOSE,
)

# As one pattern, these three are several times slower.
_RANK = re.compile(rb"\n[ \t]{0,8}\[?\d{1,3}[.)\]] ")
_SCORE = re.compile(
    rb"""
    (?:score|Score|Relevance|relevance|similarity|distance|rank|position|took|_ms|_time)
    ["']?[\ :=]{1,3}\d[\d.]*
    """,
    re.VERBOSE,
)
_ASIDE = re.compile(
    rb"[(\[](?:0\.\d+|[\d.]{1,8}(?:% (?:match|relevant|similar)| ?m?s| seconds))[)\]]"
)

_SERIAL = re.compile(
    rb"""
    id["']?[\ :=]{1,3}["']?[\w-]+ | (?:\#|[a-z][-_/])\d+
  | (?<=[a-z]\ )(?<!of\ )\d{5,12}(?![\d/%]|\ (?:of|/|left|remaining|[a-z]{2,20}s\b))
    """,
    re.VERBOSE,
)
_NUMBER = re.compile(
    rb"""
    (?P<amount> \d{1,12}\ ?(?:%|(?:/|of)\ ?\d+) | \d{1,3}\ [a-z] | \d{4,12}\ [a-z]{2,20}s\b
      | (?:errors|failures|problems|failed|passed|ready|remaining|left)"?[:=]\ ?\d+ )
  | \d+
    """,
    re.VERBOSE,
)
_RANGE = re.compile(
    rb"""
    lines?\W{1,3}\d+\ ?(?:-|\xe2\x80\x93|to)\ ?\d | \d\ (?:more\ )?lines
  | (?:offset|start|end)(?:_?line)?"?[\ :=]{1,3}\d
    """,
    re.VERBOSE | re.IGNORECASE,
)

_LETTERS_AND_DIGITS = bytes(byte for byte in range(128) if chr(byte).isalnum())
_DIGIT = re.compile(rb"\d")
_MAY_HOLD_ID = re.compile(rb"\d(?:[a-z]|(?<=[a-z]\d)|\d{7})")


def denoised(text: bytes) -> bytes:
    """Without ids, times, durations, pids and refs. A countdown is progress, and stays.

    >>> denoised(b"12:01:59 worker[4711] sent page 7 as msg_614234893e605ef0 in 0.31s")
    b' worker[] sent page 7 as msg_ in '
    """
    lines = text.split(b"\n")
    return b"\n".join(_cached(line) if len(line) <= 400 else _masked(line) for line in lines)


def _masked(line: bytes) -> bytes:
    if not _DIGIT.search(line) and line.find(b"/tmp/") < 0:
        return line
    line = _NOISE.sub(_kept, line)
    return _ID.sub(b"", line) if _MAY_HOLD_ID.search(line) else line


_cached = lru_cache(maxsize=8192)(_masked)  # a near match repeats most of its lines


def _kept(match: re.Match[bytes]) -> bytes:
    return match[0] if match.lastgroup else b""


def is_the_answer(text: bytes, clean: bytes) -> bool:
    """Whether masking left so little (`clean`) that the ids and times must be the real content."""
    return len(text) > 64 and len(clean) < len(text) / 5


def without_ranking(text: bytes) -> bytes:
    """Without the ranks and scores that make the same search results look different."""
    return _ASIDE.sub(b"", _SCORE.sub(b"", _RANK.sub(b"\n", b"\n" + text)))[1:]


def without_serials(receipt: bytes) -> bytes:
    """Without the number that was given to whatever a call has just made.

    >>> without_serials(b"opened ops-311 (id: 88) with 2 files")
    b'opened op () with 2 files'
    """
    return _SERIAL.sub(b"", receipt)


def without_numbers(text: bytes) -> bytes:
    """Without any number but a share or a count, which may tell how far something has come.

    >>> without_numbers(b"job 4411 died on node-7: step 3 of 12, with 2 errors")
    b'job  died on node-: step 3 of 12, with 2 errors'
    """
    return _NUMBER.sub(_kept, text)


def names_a_range(line: bytes) -> bool:
    """Whether it is a heading or a footer that says which part of a file is shown."""
    return _RANGE.search(line, 0, 200) is not None


def shape(text: bytes) -> bytes:
    """A cheap outline that most noise leaves unchanged, to pick the outputs worth masking."""
    return text.translate(None, _LETTERS_AND_DIGITS)
