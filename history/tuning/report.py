"""The HTML report of a tuning: one file, with no script and nothing to fetch."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

from ...schemas.text import printable
from . import calibration, summary_text
from .chart import trade_off
from .policy_file import policy_text
from .tuning import Tuning


def report_html(tuning: Tuning) -> str:
    template = files("loopwarden.history.tuning").joinpath("report.html").read_text("utf-8")
    after, before = tuning.held_out, tuning.before
    promise = summary_text.promise(tuning)
    others = [printable(a, 80) for group in tuning.groups if not group.name for a in group.agents]
    return Template(template).substitute(
        style=files("loopwarden.history").joinpath("report.css").read_text("utf-8"),
        saved=summary_text.percent(after.saved),
        saved_before=summary_text.percent(before.saved),
        false_stops=summary_text.percent(after.false_stops),
        false_stops_before=summary_text.percent(before.false_stops),
        warned=summary_text.percent(after.warned),
        warned_before=summary_text.percent(before.warned),
        upper_bound=summary_text.percent(tuning.upper_bound),
        confidence=f"{calibration.CONFIDENCE:.0%}",
        budget=summary_text.percent(tuning.budget),
        verdict="good" if tuning.is_confirmed else "caution",
        promise=escape(promise),
        summary=escape(" ".join(line for line in summary_text.summary(tuning) if line != promise)),
        new_agents=escape(summary_text.new_agents(tuning)),
        chart=trade_off(tuning),
        headings=_rows("th", [summary_text.HEADINGS]),
        rows=_rows("td", map(summary_text.row_of, tuning.groups)),
        others=escape(f"All others: {', '.join(others)}.") if others else "",
        policy=escape(policy_text(tuning)),
    )


def _rows(tag: str, rows: Iterable[Sequence[str]]) -> str:
    """Each cell carries its heading, which a narrow screen shows beside it."""

    def cell(heading: str, text: str) -> str:
        return f'<{tag} data-heading="{heading}">{escape(text)}</{tag}>'

    return "\n".join(f"<tr>{''.join(map(cell, summary_text.HEADINGS, row))}</tr>" for row in rows)
