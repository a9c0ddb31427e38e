"""The report as HTML: one file, with no script and nothing to fetch."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

from msgspec.structs import astuple

from ...detectors.rules import LABELS
from ...history.readers.report import counted
from ...schemas.budgets import dollars
from ...schemas.text import printable
from ..fleet.savings import Amount
from .figures import FleetReport, Share, WarningCounts, moment

_ROWS = 15  # of a table; the rest are folded away
_CONFIRMATIONS = {
    "confirmed": "Confirmed by the orchestrator or a proxy",
    "waiting": "Not confirmed",
    "ignored": "Still calling",
    "ended": "Ended, but not as a confirmed kill",
    "lifted": "Lifted, as by a pardon",
}
_LEFT_OUT = {
    "wrong": "marked wrong",
    "succeeded": "whose run then succeeded",
    "lifted": "lifted",
    "unconfirmed": "not confirmed",
    "operator": "ordered by an operator",
    "not_a_loop": "made at a limit or with a parent",
    "unmeasured": "with no exact figures",
}


def report_html(report: FleetReport) -> str:
    template = files("loopwarden.streams.report").joinpath("report.html").read_text("utf-8")
    spend, stops, warnings, saved = report.spend, report.stops, report.warnings, report.savings
    left_out = [f"{count:,} {_LEFT_OUT[why]}" for why, count in saved.left_out.items() if count]
    agents = [
        [*_share(each, spend.cost_usd), each.calls, each.turns, each.stops]
        for each in spend.by_agent
    ]
    return Template(template).substitute(
        style=files("loopwarden.history").joinpath("report.css").read_text("utf-8"),
        range=escape(f"{report.prefix}, from {moment(report.since)} to {moment(report.until)}"),
        notes="".join(f'<p class="caution">{escape(note)}</p>' for note in report.notes),
        cost=dollars(spend.cost_usd),
        work=f"{counted(spend.calls, 'call')}, {counted(spend.turns, 'model turn')}",
        stops=f"{stops.enforced:,}",
        stops_note=f"{stops.confirmations['confirmed']:,} confirmed; {stops.shadow:,} in shadow",
        wrong=f"{stops.wrong:,}",
        wrong_note=f"of {stops.right + stops.wrong:,} reviewed; {stops.unreviewed:,} unreviewed",
        recovered=_percent(warnings.recovered, warnings.warned),
        recovered_note=f"of {counted(warnings.warned, 'loop warning')}",
        estimate=_amount(saved.estimate),
        assumption=escape(saved.estimate.assumption),
        shadow=_amount(saved.shadow),
        ignored=_amount(saved.ignored),
        left_out=f"Nothing is claimed for these stops: {', '.join(left_out)}." * bool(left_out),
        agents=_table(["Agent", "Spend", "Share", "Tokens", "Calls", "Turns", "Stops"], agents),
        models=_shares("Model", spend.by_model, spend.cost_usd),
        labels="".join(_shares(*each, spend.cost_usd) for each in spend.by_label.items())
        or _table([], []),
        confirmations=_table(
            ["Enforced stops", "Number"],
            [
                [text, n]
                for name, text in _CONFIRMATIONS.items()
                if (n := stops.confirmations[name])
            ],
        ),
        rules=_table(
            ["Rule", "Enforced", "Shadow", "Right", "Wrong", "Unreviewed"],
            [[_title(strategy), *astuple(counts)] for strategy, counts in stops.by_rule.items()],
        ),
        warnings=_table(
            ["Rule", "Warnings", "Recovered", "In shadow", "Recovered"],
            [[_title(strategy), *_recoveries(each)] for strategy, each in warnings.by_rule.items()],
        ),
    )


def _title(strategy: str) -> str:
    return LABELS[strategy].title if strategy in LABELS else strategy


def _amount(amount: Amount) -> str:
    runs = counted(amount.runs, "run")
    return (
        f"<b>{dollars(amount.cost_usd)}</b><span>{amount.steps:,} calls and turns, in {runs}</span>"
    )


def _percent(part: float, whole: float) -> str:
    """A recovery may be from a warning that came before the report's start."""
    return f"{min(part / whole, 1):.0%}" if whole else "–"


def _recoveries(counts: WarningCounts) -> Iterable[str | int]:
    for warned, recovered in (astuple(counts)[:2], astuple(counts)[2:]):
        yield from (
            warned,
            f"{recovered:,} ({_percent(recovered, warned)})" if warned else recovered,
        )


def _share(share: Share, total: float) -> list[str | int]:
    return [share.name, dollars(share.cost_usd), _percent(share.cost_usd, total), share.tokens]


def _shares(title: str, shares: Sequence[Share], total: float) -> str:
    return _table([title, "Spend", "Share", "Tokens"], [_share(each, total) for each in shares])


def _table(headings: Sequence[str], rows: Sequence[Sequence[str | int]]) -> str:
    if not rows:
        return '<p class="note">None.</p>'
    if len(rows) > _ROWS:
        rest = _rows(headings, rows[_ROWS:])
        more = f"<details><summary>{len(rows) - _ROWS:,} more</summary>{rest}</details>"
        return _rows(headings, rows[:_ROWS]) + more
    return _rows(headings, rows)


def _rows(headings: Sequence[str], rows: Sequence[Sequence[str | int]]) -> str:
    def line(tag: str, values: Sequence[str | int]) -> str:
        texts = (f"{each:,}" if isinstance(each, int) else printable(each, 300) for each in values)
        return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>\n"

    body = "".join(line("td", row) for row in rows)
    return f'<div class="wide" tabindex="0"><table>{line("th", headings)}{body}</table></div>'
