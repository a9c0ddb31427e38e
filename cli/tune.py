"""`loopwarden tune`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click
import orjson
from rich.table import Column, Table

from ..schemas.policy import Policy
from ..schemas.text import from_system
from .options import json_option, policy_option
from .progress import progress
from .reading import prices_option
from .source import Source, labels_option, print_labels, source_options
from .terminal import err, out, print_json_line
from .writing import printing, write_whole

if TYPE_CHECKING:
    from ..history.tuning.tuning import Group, Tuning


class Share(click.ParamType):
    name = "share"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        share: float = click.FLOAT.convert(value, param, ctx)
        if not 0 < share < 1:
            self.fail(f"expected a share above 0 and below 1 (0.05 is 5%), got {value}", param, ctx)
        return share


_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command()
@source_options
@labels_option
@click.option(
    "--max-false-stops",
    "budget",
    type=Share(),
    default=0.05,
    help="The share of successful runs that may be stopped.",
)
@click.option("--out", "target", type=_OUTPUT, default="tuned.toml", help="The policy to write.")
@click.option("--report", type=_OUTPUT, help="The report to write.  [default: --out, as .html]")
@policy_option
@prices_option
@json_option
@printing()
def command(
    source: Source,
    labels: str | None,
    budget: float,
    target: Path,
    report: Path | None,
    policy: Policy,
    prices: str | None,
    as_json: bool,
) -> None:
    """Fit a policy to past runs, for the most saved within a budget.

    Starting from --policy, it chooses the ladder and a step bound for each agent on one part of
    the runs, and reports on the other. Reviews of stops and `session_end` events tell good runs
    from failed ones.

    \b
    loopwarden tune runs/ --labels labels.jsonl
    loopwarden tune --from-topic --since 7d --policy current.toml
    """
    from ..history.tuning.archive import archived_log
    from ..history.tuning.policy_file import policy_text
    from ..history.tuning.report import report_html
    from ..history.tuning.tuning import tune

    report = report or target.with_suffix(".html")
    inputs = *source.files, *filter(None, [labels])
    named = [Path(name).resolve() for name in (*inputs, target, report)]
    if any(named.count(path) > 1 for path in named[-2:]):
        raise click.UsageError("--out and --report must differ from each other and from the inputs")
    finder = source.finder(labels, policy.idle_seconds)
    with source.log(prices) as log, archived_log(log, finder) as runs:
        if source.files and not log.report.formats:
            return  # the log says why
        print_labels(finder)
        tried: list[None] = []
        with progress(lambda: (len(tried), len(runs), len(tried)), "runs"):
            tuning = tune(runs, policy, budget, on_run=lambda: tried.append(None))
        write_whole(target, policy_text(tuning))
        write_whole(report, report_html(tuning))
        _show(tuning, as_json, log.report.partly_understood)
        err.print(f"Wrote {target} and {report}", soft_wrap=True)


def _show(tuning: "Tuning", as_json: bool, partly_understood: list[str]) -> None:
    from ..history.tuning import summary_text

    if as_json:
        doubts = {"partly_understood": [*map(from_system, partly_understood)]}
        print_json_line(orjson.dumps(_figures(tuning) | (doubts if partly_understood else {})))
    else:
        name, *numbers = summary_text.HEADINGS
        columns = (Column(title, justify="right") for title in numbers)
        table = Table(Column(name, overflow="fold"), *columns, box=None, pad_edge=False)
        for group in tuning.groups:
            table.add_row(*summary_text.row_of(group))
        out.print(table, "")
    for line in *summary_text.summary(tuning), summary_text.new_agents(tuning):
        (err if as_json else out).print(line, soft_wrap=True)


def _figures(tuning: "Tuning") -> dict[str, object]:
    score = tuning.held_out
    return {
        "policy": tuning.policy.hash,
        "max_false_stops": tuning.budget,
        "held_out_successes": score.successes,
        "held_out_failures": score.failures,
        "false_stops": score.false_stops,
        "false_stops_at_most": tuning.upper_bound,
        "confirmed": tuning.is_confirmed,
        "saved": score.saved,
        "warned": score.warned,
        "warned_before": tuning.before.warned,
        "cut_short_successes": tuning.cut_short[True],
        "cut_short_failures": tuning.cut_short[False],
        "agents": [_figures_of(group) for group in tuning.groups],
    }


def _figures_of(group: "Group") -> dict[str, object]:
    return {
        "agent": group.name,  # None for all others, and for every new agent
        "held_out_successes": group.held_out.successes,
        "false_stops": group.held_out.false_stops,
        "saved": group.held_out.saved,
        "warned": group.held_out.warned,
        "warned_before": group.before.warned,
    }
