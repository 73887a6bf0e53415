"""Finding out which plan ran, and the sizes at which one plan gives way to another."""

import re
from itertools import pairwise

from cupy_kernels._blocks.reduce.steps import WARP, Rows, Stage


def stages(launches):
    """Such as "Columns SUM, Rows FINISH, Columns APPLY", for the launches that sweep slices."""
    found = (re.search(r"(Rows|Columns|Bands)<[^>]*>, (\d)", name) for name in launches)
    return ", ".join(f"{match[1]} {Stage(int(match[2])).name}" for match in found if match)


def outline(steps):
    """What sets a plan apart, leaving out how many packs and lanes it takes."""
    return [
        (step.stage, type(step.layout), isinstance(step.layout, Rows) and step.layout.team > WARP)
        for step in steps
    ]


def details(steps):
    return [(step.stage, step.layout, step.cluster) for step in steps]


def around_switches(describe, most):
    """The sizes up to `most` whose description differs from that of a neighbour."""

    def between(low, high):
        if describe(low) == describe(high):
            return set()
        middle = (low + high) // 2
        return between(low, middle) | between(middle, high) if middle > low else {low, high}

    grid = sorted({min(round(1.2**i), most) for i in range(4 * most.bit_length() + 1)})
    return sorted(set().union(*(between(low, high) for low, high in pairwise(grid))))
