"""Cases of the norms for the shared suites. See tests/support/families.py."""

from dataclasses import replace

import cupy_kernels as ck
from cupy_kernels._blocks.reduce.config import ColumnMap, ReduceMode, RowMap
from tests.blocks.cases import L2_RESIDENT, REDUCE_ONLY, REDUCTIONS
from tests.hardening.case import Case
from tests.support.calls import RRELU, normals
from tests.support.cases import BF16, F16, F32, F64, FUSED_RANDOM, LAST, LONG_INDICES, forced
from tests.support.templates import LONG, SHORT

PERSISTENT = [
    (BF16, RowMap(SHORT, 8, 3, 32, False, False), ReduceMode.PERSISTENT),
    (F32, RowMap(LONG, 4, 4, 256, False, False), ReduceMode.PERSISTENT_CLUSTER),
    (F16, ColumnMap(SHORT, 1, 2, 32, 8, False), ReduceMode.PERSISTENT),
    (F64, ColumnMap(LONG, 2, 2, 8, 32, False), ReduceMode.PERSISTENT_CLUSTER),
]


def _variants(reductions, kinds):
    """Each reduction once, with the other parameters in turn."""
    for i, (t, thread_map, mode) in enumerate(reductions):
        activation = ("LeakyRelu", True) if i % 4 == 1 else ("Identity", False)
        parameter = F32 if t == BF16 else t
        yield t, parameter, thread_map, int(mode), i % kinds, *activation, i % 5 != 3


_SHARED = "T Param Map kMode kAffine Function kRandom kCentered"
TEMPLATES = {
    ("norm/forward.cu", "norm"): {
        f"{_SHARED} kGiven": [
            (*v, v[3] == ReduceMode.APPLY and v[0] == F16) for v in _variants(REDUCTIONS, 4)
        ]
    },
    ("norm/backward.cu", "norm_backward"): {
        f"{_SHARED} kAdds": [
            (*v, i % 2 == 0)
            for i, v in enumerate([*_variants(REDUCTIONS, 2), *_variants(PERSISTENT, 1)])
        ]
    },
    ("norm/parameter_sums.cu", "norm_parameter_sums"): {
        "T Map kMode": REDUCTIONS[: len(REDUCE_ONLY)]
    },
    ("norm/group_means.cu", "group_means"): {"Param": [F16, F64]},
}


def by_axes(shape, dtype=F32, layout="contiguous", axis=-1, function=ck.layer_norm):
    names = ["weight"] if function is ck.rms_norm else ["weight", "bias"]
    shapes = {"x": shape} | dict.fromkeys(names, (shape[axis],))
    return Case(function, shapes, {"axis": axis}, dtype, layout)


def group_norm(shape, groups, dtype=F32, layout="contiguous", **options):
    shapes = {"x": shape, "weight": shape[1:2], "bias": shape[1:2]}
    return Case(ck.group_norm, shapes, {"groups": groups, **options}, dtype, layout)


USUAL = [
    replace(by_axes((3000, 96), BF16), float32=("weight", "bias")),
    by_axes((37, 1001), F16, function=ck.rms_norm),
    by_axes((300, 9000)),
    by_axes((3, 17001)),
    by_axes((30, 10, 7, 7), F64, axis=1),
    by_axes((9, 600, 4, 4), F16, axis=1),
    group_norm((2, 6, 45, 45), 2, activation="silu"),
    group_norm((2, 70, 9, 9), 2, BF16, LAST, activation="relu"),
    group_norm((3, 5, 8, 8), 5, F16, activation=FUSED_RANDOM),
]
WORKLOAD = [
    *USUAL,
    *forced(L2_RESIDENT, group_norm((2, 2, 573, 577), 2)),
    *forced(LONG_INDICES, by_axes((23, 264), F16), group_norm((3, 6, 5, 7), 3, F32, LAST)),
]
OLDER = {80: USUAL}


def draw_layer_norm(draws):
    shape = draws.pick(draws.images(), (draws.size(10**5), draws.size(10**5)))
    function = draws.pick(ck.layer_norm, ck.rms_norm)
    return by_axes(shape, *draws.form(), draws.pick(-1, 1), function)


def draw_group_norm(draws):
    groups, size = draws.size(64), draws.mostly(1, 80)
    shape = draws.size(300), groups * size, *draws.image()
    return group_norm(shape, groups, *draws.form(), activation=draws.activation())


DRAWS = {"layer_norm": draw_layer_norm, "group_norm": draw_group_norm}
CHANGING = {
    "layer_norm": lambda n, c, h, w: by_axes((n, h * w, 8 * c), F16),
    "group_norm": lambda n, c, h, w: group_norm((n, 2 * c, h, w), 2),
}

_normal = normals()
_X, _AFFINE = _normal(5, 4, 3, 4), {"weight": _normal(4), "bias": _normal(4)}
DIFFERENTIABLE = [
    ("layer_norm", {"x": _X, **_AFFINE}),
    ("layer_norm", {"x": _X, "weight": _normal(4, 3), "axis": (1, 2)}),
    ("rms_norm", {"x": _X, "weight": _normal(4), "axis": 1}),
    ("group_norm", {"x": _X, "groups": 2, **_AFFINE, "activation": "silu"}),
    ("instance_norm", {"x": _X, **_AFFINE}),
    ("instance_norm", {"x": _X, **_AFFINE, "activation": RRELU}),
]
