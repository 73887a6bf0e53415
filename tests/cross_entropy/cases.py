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
from tests.support.templates import SHORT

LABELS = [SHORT, np.dtype(np.uint64)]


def labelled(reductions):
    return [(*reduction, LABELS[i % 2]) for i, reduction in enumerate(reductions)]


TEMPLATES = {
    ("cross_entropy/cross_entropy.cu", "cross_entropy"): {
        "T Map kMode Label": labelled(REDUCTIONS[: len(REDUCE_ONLY)])
    },
    ("cross_entropy/cross_entropy.cu", "cross_entropy_total"): {
        "T Map kMode Out": [
            (F32, RowMap(SHORT, 4, 2, 32, False, True), 0, F16),
            (*REDUCTIONS[4], F64),
        ]
    },
    ("cross_entropy/cross_entropy.cu", "cross_entropy_backward"): {
        "T Map kMode Label": labelled(REDUCTIONS[len(REDUCE_ONLY) :][: len(APPLY_ONLY)])
    },
}


def cross_entropy(shape, dtype=F32, layout="contiguous", **options):
    shapes = {"logits": shape, "labels": shape[:1] + shape[2:]}
    return Case(ck.cross_entropy, shapes, {"ignore_index": 1, **options}, dtype, {"logits": layout})


USUAL = [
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
    return cross_entropy(shape, *draws.form(), reduction=reduction)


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
