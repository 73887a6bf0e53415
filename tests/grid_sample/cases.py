"""Cases of `grid_sample` for the shared suites. See tests/support/families.py."""

import cupy_kernels as ck
from cupy_kernels._ops.grid_sample.problem import PADDINGS
from tests.hardening.case import Case
from tests.support.calls import normals
from tests.support.cases import BF16, F16, F32, F64, LAST, LONG_INDICES, forced
from tests.support.templates import FLAG, LONG, SHORT

FORMS = [(F16, F32, SHORT, 2, 8), (BF16, BF16, SHORT, 3, 4), (F64, F64, LONG, 3, 1)]
SAMPLES = {"T Grid Index kRank kVector": FORMS, "kChannelsLast": FLAG}
TEMPLATES = {
    ("grid_sample/sample.cu", "grid_sample"): SAMPLES | {"kLinear": FLAG},
    ("grid_sample/sample.cu", "grid_sample_dgrid"): SAMPLES | {"kLanes": [4]},
    ("grid_sample/dx.cu", "grid_sample_keys"): {
        "Grid kRank kLinear": [(F16, 2, True), (F64, 3, False)]
    },
    ("grid_sample/dx.cu", "grid_sample_dx"): {
        "T Index kRank kVector": [(t, *rest) for t, _, *rest in FORMS[::2]],
        "kChannelsLast": FLAG,
        "kLinear": FLAG,
    },
}


def sample(x, points, dtype=F32, layout="contiguous", **options):
    shapes = {"x": x, "grid": (x[0], *points, len(points))}
    return Case(ck.grid_sample, shapes, options, dtype, {"x": layout, "dy": layout})


USUAL = [
    sample((2, 11, 9, 12), (13, 7)),
    sample((2, 16, 3, 2, 4), (9, 8, 7), F16, LAST, padding_mode="reflection"),
    sample((2, 3, 5, 6), (7, 8), F64, mode="nearest", padding_mode="border"),
]
WORKLOAD = [
    *USUAL,
    *forced(LONG_INDICES, sample((3, 3, 19, 21), (5, 6), align_corners=True)),
    *forced({"_blocks.sort.radix_sort.MIN_SCANNED_ITEMS": 0}, sample((2, 2, 30, 30), (40, 41))),
]


def draw_grid_sample(draws):
    rank = draws.pick(2, 3)
    options = {"mode": draws.pick("bilinear", "nearest"), "padding_mode": draws.pick(*PADDINGS)}
    return sample(draws.images(rank), draws.image(rank), *draws.form(), **options)


DRAWS = {"grid_sample": draw_grid_sample}
CHANGING = {"grid_sample": lambda n, c, h, w: sample((n, c, h, w), (w, h + 1))}
_normal = normals()
DIFFERENTIABLE = [("grid_sample", {"x": _normal(5, 4, 3, 4), "grid": _normal(5, 2, 3, 2) / 2})]
