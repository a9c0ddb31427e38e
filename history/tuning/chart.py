"""The trade-off between false stops and calls saved, as SVG."""

import math
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from ..scoring import Score
from . import summary_text
from .tuning import Tuning

WIDTH, HEIGHT = 820, 400
LEFT, RIGHT, TOP, BOTTOM = 64, 796, 24, 346


class _Axis(NamedTuple):
    start: float  # in pixels
    end: float
    step: float  # between ticks
    ticks: int

    @classmethod
    def up_to(cls, most: float, start: float, end: float) -> "_Axis":
        most = min(max(most * 1.05, 0.01), 1)
        steps = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
        step = next(step for step in steps if most / step <= 8)
        return cls(start, end, step, math.ceil(most / step))

    def at(self, share: float | None) -> float:
        portion = min((share or 0) / (self.step * self.ticks), 1)
        return round(self.start + (self.end - self.start) * portion, 1)

    def marks(self) -> Iterator[tuple[float, str]]:
        for tick in range(self.ticks + 1):
            yield self.at(tick * self.step), f"{tick * self.step * 100:g}%"


def trade_off(tuning: Tuning) -> str:
    chosen_on = [point.chosen_on for point in tuning.curve]
    held_out = [point.held_out for point in tuning.curve]
    scores = [*chosen_on, *held_out, tuning.before, tuning.held_out]
    bound = tuning.upper_bound if tuning.held_out.successes else 0
    x = _Axis.up_to(max(tuning.budget, bound, *(s.false_stops or 0 for s in scores)), LEFT, RIGHT)
    y = _Axis.up_to(max(score.saved or 0 for score in scores), BOTTOM, TOP)
    budget, level = x.at(tuning.budget), y.at(tuning.held_out.saved)
    parts = [
        *_grid(x, y),
        f'<path class="budget" d="M{budget} {TOP}V{BOTTOM}"/>',
        f'<text x="{budget}" y="{TOP - 8}" text-anchor="middle">budget</text>',
        _line("chosen-on", chosen_on, x, y),
        _line("held-out", held_out, x, y),
        *(_dot("step", 2.5, score, x, y) for score in held_out),
        f'<path class="bound" d="M{x.at(tuning.held_out.false_stops)} {level}H{x.at(bound)}'
        'm0 -6v12"/>',
        _dot("before", 6, tuning.before, x, y),
        _dot("tuned", 6, tuning.held_out, x, y),
    ]
    about = 'role="img" aria-label="The trade-off curve: calls saved against false stops"'
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" {about}>\n' + "\n".join(parts) + "\n</svg>"


def _grid(x: _Axis, y: _Axis) -> Iterator[str]:
    for place, label in x.marks():
        yield f'<text x="{place}" y="{BOTTOM + 20}" text-anchor="middle">{label}</text>'
    for place, label in y.marks():
        yield f'<path class="grid" d="M{LEFT} {place}H{RIGHT}"/>'
        yield f'<text x="{LEFT - 10}" y="{place + 4}" text-anchor="end">{label}</text>'
    yield (
        f'<text x="{(LEFT + RIGHT) / 2}" y="{HEIGHT - 8}" text-anchor="middle">'
        "False stops: successful runs that are stopped</text>"
    )
    yield (
        f'<text transform="translate(14 {(TOP + BOTTOM) / 2}) rotate(-90)" text-anchor="middle">'
        "Saved: failed runs’ calls after the stop</text>"
    )


def _line(kind: str, scores: Sequence[Score], x: _Axis, y: _Axis) -> str:
    points = " ".join(f"{x.at(score.false_stops)},{y.at(score.saved)}" for score in scores)
    return f'<polyline class="{kind}" points="{points}"/>'


def _dot(kind: str, radius: float, score: Score, x: _Axis, y: _Axis) -> str:
    place = f'cx="{x.at(score.false_stops)}" cy="{y.at(score.saved)}" r="{radius}"'
    title = escape(summary_text.outcome(score))
    return f'<circle class="{kind}" {place}><title>{title}</title></circle>'
