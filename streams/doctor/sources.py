"""Whether agents send what the detectors and the limits on spend need."""

from collections.abc import Iterator

from ...history.readers.report import counted
from ...schemas.text import printable
from ..budgets import NOT_ENFORCED, Latest
from ..stats.gaps import shown
from ..traffic import Traffic
from .checks import Check

_TOLERATED = 0.1  # the share of calls with no arguments; some tools may rightly have none
_SEND_ARGUMENTS = (
    "Such calls match no other, so their loops are missed. Send `args`; for spans, switch on "
    "content capture"
)


def check_sources(traffic: Traffic) -> Iterator[Check]:
    sources = traffic.sources
    if not sources:
        yield Check("sources", "note", "No agent has sent a call or a model turn")
    elif not any(source.no_args for source in sources):
        calls = counted(sum(source.calls for source in sources), "call")
        text = f"{counted(len(sources), 'agent')} sent {calls}, all with arguments"
        yield Check("sources", "ok", text)
    for source in (source for source in sources if source.no_args):
        result = "problem" if source.no_args > _TOLERATED * source.calls else "note"
        share = f"{source.no_args:,} of its {counted(source.calls, 'call')}"
        text = f"Agent {printable(source.source)} sent no arguments with {share}"
        yield Check("sources", result, text, _SEND_ARGUMENTS)


def check_cost(traffic: Traffic, latest: Latest, since: float) -> list[Check]:
    seen = [*latest.gaps, *traffic.gaps.since(since)]
    gaps = shown((gap, at) for gap, at in seen if at >= since)
    checks = [Check("cost", "problem", gap.problem, gap.advice, gap.last_at) for gap in gaps]
    for name in latest.unenforced:
        checks.append(Check("cost", "problem", f"Budget {name} is not enforced: {NOT_ENFORCED}"))
    accounted_for = traffic.with_cost | {gap.source for gap in gaps}
    for source in (each for each in traffic.sources if each.source not in accounted_for):
        text = f"Agent {printable(source.source)} sends no cost, so no limit on cost can stop it"
        checks.append(Check("cost", "note", text))
    if traffic.sources and not checks:
        checks.append(
            Check("cost", "ok", "Every agent sends its cost, and every model has a price")
        )
    return checks
