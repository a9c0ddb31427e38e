"""A catalog's summary as Markdown, for a person to read."""

import re
from collections.abc import Iterable, Iterator, Mapping

from ..detectors.patterns import PATTERNS, Pattern
from ..schemas.text import printable
from .catalog import CHECKED_WITHIN, Catalog, CatalogEntry, PatternCounts, PatternSummary, Rate
from .labelling import HOW_TO_LABEL

FEW = 10  # a rate of fewer cases than this says little
_MOST_AGENTS = 40
_NEXT_CHECK = f"the next check, within {CHECKED_WITHIN} calls, passed"

# What each pattern is, and what counts as its success.
_MEANINGS: dict[Pattern, tuple[str, str]] = {
    "retry": ("The same tool again after a failure, with adjusted input", "the new attempt worked"),
    "verify": ("A change, then a test, lint or type check within three steps", "the check passed"),
    "refine": ("Three or more edits of one file, each smaller than the last", _NEXT_CHECK),
    "chain": ("Something that one call returned is in the next one's input", "that call worked"),
    "decompose": ("A plan, then calls that carry it out", "the first two of them worked"),
    "branch": ("Work is thrown away for a fresh start, as by `git reset`", _NEXT_CHECK),
    "escalate": ("The agent turns to people after its third step", "the message went out"),
}
_VERDICTS = {True: "Succeeded", False: "Failed", None: "Result unknown"}


def playbook(catalog: Catalog) -> str:
    """The catalog's entries must have been read."""
    return "\n\n".join(_sections(catalog)) + "\n"


def share(rate: Rate) -> str:
    """
    >>> share(Rate(3, 1, unknown=5)), share(Rate(999, 1)), share(Rate(unknown=5))
    ('75% of 4', '99% of 1,000', '–')
    """
    if not rate.measured:
        return "–"
    percent = round(100 * rate.successes / rate.measured)
    percent = min(max(percent, rate.successes > 0), 100 - (rate.failures > 0))
    return f"{percent:d}% of {rate.measured:,}"


def _sections(catalog: Catalog) -> Iterator[str]:
    yield "# Playbook"
    yield f"Calls: {catalog.calls:,}. Runs: {catalog.runs.total:,}. {_outcomes(catalog.runs)}"
    yield _table(
        ["Pattern", "Instances", "Success rate", "Unknown", "Runs", "Runs that succeeded"],
        (_overview(pattern, found) for pattern, found in catalog.patterns.items()),
    )
    yield "A success rate leaves out the instances whose result the calls do not show."
    weeks = sorted(week for week in catalog.weeks if week)
    agents = sorted(catalog.agents, key=lambda agent: (-catalog.agents[agent].calls, agent or ""))
    yield "## By week"
    yield from _counts_table("Week", catalog.weeks, [*weeks, None], "no timestamp")
    yield "## By agent"
    yield from _counts_table("Agent", catalog.agents, agents[:_MOST_AGENTS], "unnamed")
    if len(agents) > _MOST_AGENTS:
        yield f"These are the {_MOST_AGENTS} busiest of {len(agents):,} agents."
    for pattern, found in catalog.patterns.items():
        yield from _chapter(pattern, found)


def _outcomes(runs: Rate) -> str:
    if runs.measured:
        return f"Runs that succeeded: {share(runs)} with a known outcome."
    return f"No run's outcome is known. To label runs, {HOW_TO_LABEL}."


def _overview(pattern: Pattern, found: PatternSummary) -> list[str]:
    instances, runs = found.instances, found.runs
    counts = f"{instances.total:,}", share(instances), f"{instances.unknown:,}"
    return [pattern, *counts, f"{runs.total:,}", share(runs)]


def _counts_table(
    title: str, groups: Mapping[str | None, PatternCounts], names: list[str | None], nameless: str
) -> Iterator[str]:
    def row(name: str | None) -> list[str]:
        group = groups[name]
        counts = (group.patterns[pattern] for pattern in PATTERNS)
        cells = (f"{n:,} ({100 * n / group.calls:.1f})" if n else "0" for n in counts)
        return [_code(name).replace("|", "\\|") if name else nameless, f"{group.calls:,}", *cells]

    yield "Instances, and in brackets how many that is for every 100 calls."
    yield _table([title, "Calls", *PATTERNS], (row(name) for name in names if name in groups))


def _chapter(pattern: Pattern, found: PatternSummary) -> Iterator[str]:
    meaning, success = _MEANINGS[pattern]
    instances = found.instances
    yield f"## {pattern.capitalize()}"
    yield f"{meaning}. It is a success if {success}."
    if not instances.total:
        yield "None found."
    elif not instances.measured:
        yield f"Found: {instances.total:,}, none with a known result."
    else:
        caution = " That is too few to rely on." if instances.measured < FEW else ""
        yield f"Found: {instances.total:,}. Succeeded: {share(instances)} measured.{caution}"
    for success in _VERDICTS if not instances.measured else (True, False):
        yield from map(_example, found.examples.get(success, ()))


def _example(entry: CatalogEntry) -> str:
    subject = f", on {_code(entry.subject)}" if entry.subject else ""
    calls = zip(entry.seqs, entry.calls, strict=True)
    lines = (f"- #{seq} {_code(call or '…')}" for seq, call in calls)
    return "\n".join(
        [f"{_VERDICTS[entry.success]} in {_code(entry.session_id)}{subject}:\n", *lines]
    )


def _table(head: list[str], rows: Iterable[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(head) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *rows))


def _code(text: str) -> str:
    """Untrusted text in a code span, where it cannot become a link, an image or HTML.

    >>> _code("echo `date`")
    '`` echo `date` ``'
    """
    text = printable(text) or "?"
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
