"""Cases of cross-entropy for the shared suites. See tests/support/families.py."""

import numpy as np

import cupy_kernels as ck
from cupy_kernels._blocks.reduce.steps import Rows
from tests.blocks.cases import APPLIES, SUMS, SWEEPS
from tests.hardening.case import Case
from tests.support.cases import (
    F16,
    F32,
    F64,
    LAST,
)
from tests.support.templates import SHORT

LABELS = [SHORT, np.dtype(np.uint64)]


def labelled(sweeps):
    return [(*sweep, LABELS[i % 2]) for i, sweep in enumerate(sweeps)]


TEMPLATES = {
    ("cross_entropy/cross_entropy.cu", "cross_entropy"): {
        "T Layout kStage Label": labelled(SWEEPS[: len(SUMS)])
    },
    ("cross_entropy/cross_entropy.cu", "cross_entropy_total"): {
        "T Layout kStage Out": [
            (F32, Rows(SHORT, 4, 2, 32, False, True), 0, F16),
            (*SWEEPS[4], F64),
        ]
    },
    ("cross_entropy/cross_entropy.cu", "cross_entropy_backward"): {
        "T Layout kStage Label": labelled(SWEEPS[len(SUMS) :][: len(APPLIES)])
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
