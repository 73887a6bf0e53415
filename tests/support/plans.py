"""Finding out which plan ran, and the sizes at which one plan gives way to another."""

import re
from itertools import pairwise

from cupy_kernels._blocks.reduce.config import WARP, ReduceMode, RowMap


def modes(launches):
    """The reductions among the launches, such as "ColumnMap PARTIAL, RowMap COMBINE"."""
    found = (re.search(r"(RowMap|ColumnMap|BandMap)<[^>]*>, (\d+)", name) for name in launches)
    return ", ".join(f"{match[1]} {ReduceMode(int(match[2])).name}" for match in found if match)


def outline(configs):
    """What sets a plan apart, leaving out how many packs and lanes it takes."""
    return [
        (
            config.mode,
            type(config.thread_map),
            isinstance(config.thread_map, RowMap) and config.thread_map.slice_threads > WARP,
        )
        for config in configs
    ]


def details(configs):
    return [(config.mode, config.thread_map, config.cluster) for config in configs]


def around_switches(describe, most):
    """The sizes up to `most` whose description differs from that of a neighbour."""

    def between(low, high):
        if describe(low) == describe(high):
            return set()
        middle = (low + high) // 2
        return between(low, middle) | between(middle, high) if middle > low else {low, high}

    grid = sorted({min(round(1.2**i), most) for i in range(4 * most.bit_length() + 1)})
    return sorted(set().union(*(between(low, high) for low, high in pairwise(grid))))
