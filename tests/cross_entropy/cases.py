"""Cases of cross-entropy for the shared suites. See tests/support/families.py."""

import numpy as np

import cupy_kernels as ck
from cupy_kernels._blocks.reduce.config import RowMap
from tests.blocks.cases import APPLY_ONLY, REDUCE_ONLY, REDUCTIONS
from tests.hardening.case import Case
from tests.support.cases import (
    F16,
    F32,
    F64,
    LAST,
)
from tests.support.templates import LONG, SHORT

LABELS = [SHORT, np.dtype(np.uint64)]


def labelled(reductions):
    return [(*reduction, LABELS[i % 2], i % 3, i > 1) for i, reduction in enumerate(reductions)]


_TOTALS = {
    "T Map kMode Out": [(F32, RowMap(SHORT, 4, 2, 32, False, True), 0, F16), (*REDUCTIONS[4], F64)]
}
_APPLYING = REDUCTIONS[len(REDUCE_ONLY) :][: len(APPLY_ONLY)]
TEMPLATES = {
    ("cross_entropy/cross_entropy.cu", "cross_entropy"): {
        "Out T Map kMode Label kTargets kWeighted": [
            (r[0], *r) for r in labelled(REDUCTIONS[: len(REDUCE_ONLY)])
        ]
    },
    ("cross_entropy/cross_entropy.cu", "cross_entropy_total"): _TOTALS,
    ("cross_entropy/cross_entropy.cu", "cross_entropy_backward"): {
        "T Map kMode Label kTargets kWeighted": labelled(_APPLYING * 2)
    },
    ("cross_entropy/cross_entropy.cu", "cross_entropy_backward_padded"): {
        "T Index Label kTargets kWeighted kPacks": [
            (F16, SHORT, LABELS[0], 0, False, 4),
            (F64, LONG, LABELS[1], 1, True, 4),
        ]
    },
    ("cross_entropy/binary.cu", "binary_cross_entropy_total"): _TOTALS,
    ("cross_entropy/binary.cu", "binary_cross_entropy"): {
        "Out T Target Weight PosWeight Upstream": [(F32, F16, F32, F16, F32, F16), (F64,) * 6],
        "kGradient kWeight kPosWeight": [(False, True, False), (True, False, True)],
        "kWidth kUnroll kRank kContiguous": [(2, 1, 2, 3)],
    },
}


def cross_entropy(shape, dtype=F32, layout="contiguous", **options):
    shapes = {"logits": shape, "labels": shape[:1] + shape[2:]}
    return Case(ck.cross_entropy, shapes, {"ignore_index": 1, **options}, dtype, {"logits": layout})


def binary(shape, dtype=F32, reduction="mean", **weights):
    shapes = {"logits": shape, "target": shape, **weights}
    return Case(ck.binary_cross_entropy_with_logits, shapes, {"reduction": reduction}, dtype)


USUAL = [
    Case(
        ck.cross_entropy,
        {"logits": (5, 301), "labels": (5,), "weight": (301,)},
        {"label_smoothing": 0.1},
    ),
    Case(
        ck.cross_entropy, {"logits": (3, 19, 8), "labels": (3, 19, 8)}, {"reduction": "none"}, F16
    ),
    binary((37, 101)),
    binary((37, 16), F16, "none", weight=(37, 1), pos_weight=(16,)),
    cross_entropy((37, 10)),
    cross_entropy((3, 9001), F16, reduction="none"),
    cross_entropy((3, 5, 41, 43), F32, LAST, reduction="sum"),
    cross_entropy((3, 150, 7, 9), F64),
    cross_entropy((2, 70_001)),
]
WORKLOAD = USUAL
OLDER = {80: USUAL}


def draw_cross_entropy(draws):
    shape = draws.pick(draws.images(), (draws.size(2**20), draws.size(2**18)))
    reduction = draws.pick("mean", "sum", "none")
    options = {"reduction": reduction, "label_smoothing": draws.pick(0, 0.1)}
    return draws.pick(
        *[cross_entropy(shape, *draws.form(), **options)] * 3, binary(shape, reduction=reduction)
    )


DRAWS = {"cross_entropy": draw_cross_entropy}
CHANGING = {
    "cross_entropy": lambda n, c, h, w: cross_entropy((n * h, c * w + 2)),
}

_random = np.random.default_rng(0)
_LOGITS = _random.normal(size=(5, 4, 3, 4))
_LABELS = np.where(_random.random((5, 3, 4)) < 0.3, -100, _random.integers(0, 4, (5, 3, 4)))
DIFFERENTIABLE = [
    ("cross_entropy", {"logits": _LOGITS, "labels": _LABELS, "reduction": reduction})
    for reduction in ("mean", "sum", "none")
]
_TARGETS, _WEIGHT = _random.random((5, 4, 3, 4)), _random.random(4)
_WEIGHTED = {"logits": _LOGITS, "weight": _WEIGHT}
DIFFERENTIABLE += [
    ("cross_entropy", _WEIGHTED | {"labels": _LABELS, "label_smoothing": 0.1}),
    ("cross_entropy", _WEIGHTED | {"labels": _TARGETS, "axis": -1, "dtype": np.float64}),
    ("binary_cross_entropy_with_logits", {"logits": _LOGITS, "target": _TARGETS}),
    (
        "binary_cross_entropy_with_logits",
        _WEIGHTED | {"target": _TARGETS, "pos_weight": _TARGETS[:, :1], "reduction": "none"},
    ),
]
