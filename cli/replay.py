"""`loopwarden replay`"""

import gc

import click

from ..schemas.policy import Policy
from .options import TEXT, PolicyType, json_option, policy_option
from .reading import prices_option, print_problem
from .source import Source, source_options
from .terminal import err
from .writing import printing

_ALLOCATIONS_PER_COLLECTION = 100_000  # the default of 700 walks the sessions over and over


@click.command()
@source_options
@policy_option
@prices_option
@json_option
@click.option(
    "--session", type=TEXT, metavar="ID", help="Show its timeline, with the evidence marked."
)
@click.option("--compare", type=PolicyType(), help="Show what changes under this other policy.")
@click.option("--labels", metavar="FILE", help="Score the policy against these outcomes.")
@click.option("--score", is_flag=True, help="Score it against reviews and session_end events.")
@printing()
def command(
    source: Source,
    policy: Policy,
    prices: str | None,
    as_json: bool,
    session: str | None,
    compare: Policy | None,
    labels: str | None,
    score: bool,
) -> None:
    """Print the decisions that a policy makes on past runs.

    Reads event files and agents' transcripts, or a time range of the events topic, and publishes
    nothing. Files may be gzip or zstd, folders are walked, and - is standard input.

    \b
    loopwarden replay ~/.claude/projects
    loopwarden replay runs/ --labels labels.jsonl
    loopwarden replay --from-topic --since 1d --compare eager
    """
    from . import replay_views as views

    if session is not None and (compare or labels or score):
        raise click.UsageError("--session does not go with --compare, --labels or --score")
    if source.files and (policy.budgets or (compare and compare.budgets)):
        print_problem("warning", "budgets across sessions apply only with --from-topic")
    scored = bool(labels or score)
    finder = source.finder(labels, policy.idle_seconds)
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    summary = ""
    try:
        with source.log(prices, for_labels=scored or bool(compare)) as log:
            if session is not None:
                summary = views.timeline(log, policy, session, as_json)
            elif compare:
                summary = views.comparison(log, policy, compare, finder, scored, as_json)
            elif scored:
                summary = views.scores(log, policy, finder, as_json)
            else:
                summary = views.decisions(log, policy, as_json)
    finally:  # after the report of what was read, even if some of it could not be
        if summary:
            err.print(summary, soft_wrap=True)
