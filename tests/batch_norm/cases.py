"""Cases of batch norm for the shared suites. See tests/support/families.py."""

import numpy as np

import cupy_kernels as ck
from cupy_kernels._blocks.reduce.config import ReduceMode
from tests.blocks.cases import L2_RESIDENT, REDUCTIONS
from tests.hardening.case import Case
from tests.support.calls import RRELU, normals
from tests.support.cases import (
    BF16,
    F16,
    F32,
    F64,
    FUSED_RANDOM,
    LAST,
    LONG_INDICES,
    forced,
)
from tests.support.templates import FUSED


def _has_codes(i, reduction):
    return i % 4 == 0 and reduction[1].width >= 4


TEMPLATES = {
    ("batch_norm/forward.cu", "batch_norm"): FUSED
    | {
        "T Map kMode kTraining kResidual kCodes": [
            (*s, s[2] != ReduceMode.APPLY or s[0] == F16, i % 2 == 0, _has_codes(i, s))
            for i, s in enumerate(REDUCTIONS)
        ]
    },
    ("batch_norm/backward.cu", "batch_norm_backward"): FUSED
    | {
        "T Map kMode kTraining kResidual kCodes": [
            (
                *s,
                s[2] not in (ReduceMode.SINGLE_PASS, ReduceMode.PARTIAL),
                i % 2 == 0,
                _has_codes(i, s),
            )
            for i, s in enumerate(REDUCTIONS)
        ]
    },
}


def batch_norm(shape, dtype=F32, layout="contiguous", training=True, residual=False, **options):
    channels = dict.fromkeys(["weight", "bias", "running_mean", "running_var"], shape[1:2])
    channels |= {"residual": shape} if residual else {}
    options = {"training": training, **options}
    return Case(ck.batch_norm, {"x": shape, **channels}, options, dtype, layout)


USUAL = [
    batch_norm((4, 5, 9, 9), activation="relu"),
    batch_norm((32, 13, 7, 7), F16, activation="gelu"),
    batch_norm((600, 6, 7, 7)),
    batch_norm((20, 3, 56, 56), F16),
    batch_norm((9, 3, 181, 181)),
    batch_norm((8, 24, 14, 14), BF16, LAST),
    batch_norm((30_001, 3, 3)),
    batch_norm((9, 24, 14, 14), F16, LAST, residual=True, activation="relu"),
    batch_norm((5, 6, 7, 7), F64, activation=FUSED_RANDOM),
    batch_norm((4, 5, 41, 41), training=False),
    batch_norm((4, 12, 9, 9), F16, LAST, training=False, activation="silu"),
]
WORKLOAD = [
    *USUAL,
    *forced(L2_RESIDENT, batch_norm((9, 3, 179, 183), activation="relu")),
    *forced(LONG_INDICES, batch_norm((23, 17, 7, 7)), batch_norm((1013, 24), F16)),
]
OLDER = {80: USUAL}


def draw_batch_norm(draws):
    shape = draws.size(2**12, 2), draws.size(2100), *draws.pick(draws.image(), draws.image(), [])
    options = {"training": draws.pick(True, True, False), "activation": draws.activation()}
    options["residual"] = draws.pick(False, False, True)
    return batch_norm(shape, *draws.form(), **options)


DRAWS = {"batch_norm": draw_batch_norm}
CHANGING = {
    "batch_norm": lambda n, c, h, w: batch_norm((n, c, h, w)),
}

_normal = normals()
_X = _normal(5, 4, 3, 4)
_AFFINE = {"weight": _normal(4), "bias": _normal(4)}
_RUNNING = {"running_mean": _normal(4), "running_var": 1 + np.random.default_rng(1).random(4)}
DIFFERENTIABLE = [
    ("batch_norm", {"x": _X, "training": True}),
    ("batch_norm", {"x": _X, "training": True, **_AFFINE, **_RUNNING, "activation": "gelu"}),
    ("batch_norm", {"x": _X, "training": True, **_AFFINE, "activation": RRELU}),
    ("batch_norm", {"x": _X, "training": True, "residual": _X[::-1] / 2, "activation": "gelu"}),
    ("batch_norm", {"x": _X, "training": False, **_AFFINE, **_RUNNING}),
]
