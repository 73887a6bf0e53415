"""What the families build their `Case`s from."""

from dataclasses import replace

import numpy as np

from tests.hardening.case import Case
from tests.support.arrays import BFLOAT16

F16, F32, F64, BF16 = map(np.dtype, ("float16", "float32", "float64", BFLOAT16))
LAST = "channels_last"
RANDOM = {"training": True, "seed": 0}
FUSED_RANDOM = "rrelu", RANDOM
LONG_INDICES = {"_blocks.divisor.MOST_SHORT_INDEX": 0}


def of_x(function, shape, dtype=F32, layout="contiguous", **options):
    return Case(function, {"x": shape}, options, dtype, layout)


def forced(limits, *cases):
    """Plans are cached, so a shape that gets another one by this must be used nowhere else."""
    return [replace(case, limits=case.limits | limits) for case in cases]
