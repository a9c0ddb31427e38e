"""What `replay` shows. Each view prints its result, and returns a summary for standard error."""

import shlex
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import msgspec
import orjson
from rich.table import Column, Table
from rich.text import Text

from ..client.pricing import BOUND_INPUTS
from ..history.compare import Change, PolicyComparison
from ..history.labelling import HOW_TO_LABEL, LabelledRun, cut_short_notes
from ..history.readers.report import counted
from ..history.replay import Judge, Log, Replay, judged
from ..history.runs import RunFinder
from ..history.scoring import ReplayedRun, Score, Scores, Spend, score
from ..history.timeline import Timeline, TimelineEntry
from ..schemas.decisions import Decision
from ..schemas.errors import LoopwardenError
from ..schemas.events import Event
from ..schemas.policy import Policy
from ..schemas.text import printable
from .reading import print_problem
from .source import print_labels
from .terminal import decision_line, out, print_decision, print_json_line

_GAIN_STYLES: dict[str | None, str] = {"progress": "green", "nothing": "yellow"}


def decisions(log: Log, policy: Policy, as_json: bool) -> str:
    replay = Replay(policy)
    for decision in judged(log, replay.judge):
        print_decision(decision, as_json)
    _warn_of_unfed(replay)
    sessions = warned = stopped = 0
    saved, worst = Spend(), None
    for run in replay.runs():
        sessions += 1
        if run.stopped:
            stopped, saved = stopped + 1, saved + run.after_stop
            worst = max(worst or run, run, key=lambda run: run.after_stop.steps)
        elif run.warned:
            warned += 1
    summary = f"{counted(sessions, 'session')}: {stopped:,} stopped, {warned:,} only warned."
    if worst and saved.steps:
        summary += f" After their stops came {_amounts(saved)}."
        summary += f"\nTo see the longest, add --session {shlex.quote(printable(worst.session_id))}"
    return summary if sessions else ""


def scores(log: Log, policy: Policy, finder: RunFinder, as_json: bool) -> str:
    replay = Replay(policy, finder.latest_key)
    _judge_runs(log, finder, replay.judge)
    _warn_of_unfed(replay)
    print_labels(finder)
    found = _scored(replay, finder)
    rows = [*sorted(found.sources.items()), ("all", found.total)]
    if as_json:
        for source, each in rows:
            shares = {"source": source, "false_stops": each.false_stops, "saved": each.saved}
            _print_json(shares | asdict(each))
    else:
        table = _table("Source", numbers=("Successes", "False stops", "Failures", "Saved"))
        for source, each in rows:
            shares = (_percent(each.false_stops, 2), _percent(each.saved, 1))
            cells = (f"{each.successes:,}", shares[0], f"{each.failures:,}", shares[1])
            table.add_row(printable(source), *cells, style="bold" if each is found.total else None)
        _print_table(table)
    runs = counted(found.total.successes + found.total.failures, "run")
    return "\n".join([f"{runs} scored.", *_caveats(found)])


def _judge_runs(log: Log, finder: RunFinder, judge: Judge) -> None:
    """The finder sees each event first, so that the judge can ask it for the event's run."""

    def place_and_judge(event: Event, at: float | None, partition: int) -> Sequence[Decision]:
        finder.place(event, at)
        return () if finder.is_early(at) else judge(event, at, partition)

    deque(judged(log, place_and_judge), maxlen=0)


def _caveats(found: Scores) -> list[str]:
    return cut_short_notes(found.cut_short[True], found.cut_short[False])


def _warn_of_unfed(*replays: Replay) -> None:
    for bound in sorted({bound for replay in replays for bound in replay.unfed}):
        runs = counted(max(replay.unfed[bound] for replay in replays), "run")
        lacking = BOUND_INPUTS[bound]
        print_problem("warning", f"nothing feeds {bound} in {runs}: no event gives {lacking}")


def _scored(replay: Replay, finder: RunFinder) -> Scores:
    found = score(finder.runs(), replay.run)
    if not found.sources:
        run, label = next(replay.runs(), None), next(iter(finder.labels), None)
        ids = f" (a run is {run.session_id!r}, a label is for {label!r})" if run and label else ""
        raise LoopwardenError(f"no run has a label{ids}: {HOW_TO_LABEL}")
    return found


def comparison(
    log: Log, policy: Policy, other: Policy, finder: RunFinder, scored: bool, as_json: bool
) -> str:
    both = PolicyComparison(policy, other, finder.latest_key)
    _judge_runs(log, finder, both.judge)
    _warn_of_unfed(both.before, both.after)
    changes = [(each, change) for each in finder.runs() if (change := both.change(each.run.key))]
    changes.sort(key=lambda pair: (-abs(pair[1].saved.calls), pair[0].run.session_id))
    if as_json:
        for each, change in changes:
            _print_json(_change_fields(each, change))
    elif changes:
        _print_table(_change_table(changes))
    runs = counted(sum(1 for _ in finder.runs()), "run")
    lines = [f"Decisions change in {len(changes):,} of {runs}."]
    for kind in sorted({change.kind for _, change in changes}):
        saved = [change.saved for _, change in changes if change.kind == kind]
        lines.append(f"  {len(saved):,} {kind}{_effect(sum(saved, Spend()))}")
    print_labels(finder, advise=not scored)
    if scored:
        before, after = _scored(both.before, finder), _scored(both.after, finder)
        lines += [f"Before: {_both_scores(before.total)}", f"After: {_both_scores(after.total)}"]
        lines += _caveats(after)
    return "\n".join(lines)


def _change_fields(labelled: LabelledRun, change: Change) -> dict[str, Any]:
    run, saved = change.before, change.saved
    amounts = {"calls": saved.calls, "tokens": saved.tokens, "cost_usd": round(saved.cost_usd, 6)}
    return {
        "session_id": run.session_id,
        "agent": run.agent,
        "run_id": labelled.run.ids[0],
        "outcome": labelled.outcome,
        "change": change.kind,
        "before": [*map(msgspec.structs.asdict, run.decisions)],
        "after": [*map(msgspec.structs.asdict, change.after.decisions)],
        "saved": amounts | ({"turns": saved.turns} if saved.turns else {}),
    }


def _change_table(changes: list[tuple[LabelledRun, Change]]) -> Table:
    numbers = ("Calls saved", "Tokens saved", "Cost saved")
    table = _table("Session", "Outcome", "Before", "After", numbers=numbers)
    for each, change in changes:
        run, saved = change.before, change.saved
        name = run.session_id if each.run.number == 1 else f"{run.session_id} {each.run.ids[0]}"
        table.add_row(
            *(printable(name), each.outcome or ""),
            *(_fate(run), _fate(change.after)),
            *(f"{count:+,}" if count else "" for count in (saved.calls, saved.tokens)),
            _money(saved.cost_usd, "+") if saved.cost_usd else "",
        )
    return table


def _fate(run: ReplayedRun) -> str:
    """Its first stop or, failing that, its first decision."""
    halts = (decision for decision in run.decisions if decision.action in ("stop", "escalate"))
    if (first := next(halts, None) or next(iter(run.decisions), None)) is None:
        return "nothing"
    return f"{first.action} #{first.seq} {first.strategy}{' (shadow)' * first.shadow}"


def timeline(log: Log, policy: Policy, session_id: str, as_json: bool) -> str:
    line = Timeline(policy, session_id)
    deque(judged(log, line.judge), maxlen=0)
    entries = line.entries()
    _warn_of_unfed(line.replay)
    timed = any(entry.ts is not None for entry in entries)
    for entry in entries:
        if as_json:
            _print_json({"session_id": session_id} | msgspec.to_builtins(entry))
            continue
        out.print(_entry_line(entry, timed), soft_wrap=True)
        for decision in entry.decisions:
            out.print(Text(" " * 7) + decision_line(decision), soft_wrap=True)
    run = line.replay.run(session_id) or ReplayedRun(session_id, Spend())
    marked = Counter(entry.type == "model_turn" for entry in entries if entry.offending)
    offending = counted(marked[False], "offending call")
    offending += f" and {counted(marked[True], 'offending turn')}" if marked[True] else ""
    after = f" After the stop came {_amounts(run.after_stop)}." if run.after_stop.steps else ""
    return f"{_amounts(run.spent)}; {offending}, marked with >.{after}"


def _entry_line(entry: TimelineEntry, timed: bool) -> Text:
    clock = "" if entry.ts is None else f"{datetime.fromtimestamp(entry.ts, UTC):%H:%M:%S}"
    line = Text.assemble(
        ("> " if entry.offending else "  ", "bold red"),
        (f"{'' if entry.seq is None else entry.seq:>4} " + f"{clock:<9}" * timed, "dim"),
    )
    is_turn = entry.type == "model_turn"
    if entry.tool is None and not is_turn:
        return line.append(f"[{entry.type}] {entry.status or ''}".rstrip(), "italic")
    rule = entry.progress_rule or ("" if is_turn else "exempt")
    line.append(f"{rule:<14} ", _GAIN_STYLES.get(entry.gain, "dim"))
    width = out.width if out.is_terminal else 160
    if entry.tool is None:
        line.append("[model_turn]", "bold red" if entry.offending else "italic")
        spent = [counted(entry.tokens, "token")] if entry.tokens else []
        spent += [_money(entry.cost_usd)] if entry.cost_usd else []
        if about := ", ".join(filter(None, [printable(entry.model or "", 40), *spent])):
            line.append(f" {about}", "dim")
    else:
        line.append(printable(entry.tool, 40), "bold red" if entry.offending else "bold")
        line.append(f" {printable(entry.args or '', max(width - len(line), 40) // 2)}")
    if entry.failed:
        line.append("  failed", "red")
    if result := entry.output or entry.text:
        line.append(f"  → {printable(result, max(width - len(line) - 4, 15))}", "dim")
    return line


def _amounts(spend: Spend) -> str:
    parts = [counted(spend.calls, "call")]
    parts += [counted(spend.turns, "model turn")] if spend.turns else []
    parts += [counted(spend.tokens, "token")] if spend.tokens else []
    parts += [_money(spend.cost_usd)] if spend.cost_usd else []
    return ", ".join(parts)


def _effect(saved: Spend) -> str:
    if saved.steps < 0:
        return f": a further {_amounts(Spend() - saved)} spent"
    return f": {_amounts(saved)} saved" if saved.steps else ""


def _money(dollars: float, plus: str = "") -> str:
    digits = 2 if round(abs(dollars), 4) >= 0.1 else 4
    return f"{'-' if dollars < 0 else plus}${abs(dollars):,.{digits}f}"


def _percent(share: float | None, digits: int) -> str:
    return "–" if share is None else f"{share:.{digits}%}"


def _both_scores(total: Score) -> str:
    return f"false stops {_percent(total.false_stops, 2)}, saved {_percent(total.saved, 1)}"


def _table(*names: str, numbers: tuple[str, ...]) -> Table:
    columns = [Column(name, overflow="fold") for name in names]
    columns += [Column(name, justify="right", overflow="fold") for name in numbers]
    return Table(*columns, box=None, pad_edge=False)


def _print_table(table: Table) -> None:
    """At its natural width, however narrow the terminal, so that no session id is broken."""
    table.width = out.measure(table, options=out.options.update_width(2000)).maximum
    out.print(table, crop=False)


def _print_json(fields: dict[str, Any]) -> None:
    print_json_line(orjson.dumps(fields))
