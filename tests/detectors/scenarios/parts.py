"""What the runs are made of."""

import itertools
import random

NAMES = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine", "rowan"]
NAMES += ["spruce", "teak", "willow", "yew", "alder", "beech", "holly", "lime", "plane"]
SOURCE = [f"    {a}_{b} = load({a!r}, {b!r})" for a, b in itertools.permutations(NAMES, 2)]


def steps(run):
    return list(itertools.islice(run(random.Random(7)), 60))


def token(rng, size=16, alphabet="0123456789abcdef"):
    return "".join(rng.choices(alphabet, k=size))


def listing(start, count):
    return "\n".join(f"{n + 1:>6}\t{SOURCE[n]}" for n in range(start, start + count))


def screen(first_ref, notice):
    rows = [f"alert: {notice}", *(f'link "{name}"' for name in NAMES), 'button "Next"']
    return "\n".join(f"- {row} [ref=e{ref}]" for ref, row in enumerate(rows, first_ref))
