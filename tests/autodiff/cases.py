"""Cases of traced arithmetic for the shared suites. See tests/support/families.py."""

import numpy as np

import cupy_kernels as ck
from cupy_kernels._blocks.activations.kernel import functor
from cupy_kernels._blocks.arithmetic.formulas import FORMULAS
from tests.blocks.cases import REDUCE_ONLY, REDUCTIONS
from tests.hardening.case import Case
from tests.support.cases import BF16, F32, F64, LAST
from tests.support.templates import FLAG

C64, C128, BOOL = map(np.dtype, ("complex64", "complex128", bool))


def _formulas():
    """Each value and slope, in a real type and, where it has one, a complex type."""
    for index, (name, formula) in enumerate(FORMULAS.items()):
        struct = f"formula::{functor(name)}"
        results = [i for i, f in enumerate([formula.value, *formula.slopes]) if f]
        types = [[(BF16, BF16), (F64, F64)][index % 2]]
        types += [[(C128, C128), (C64, C64)][index % 2]] * formula.takes_complex
        yield from ((struct, value, *[t] * 5, r) for r in results for value, t in types)
    yield "formula::Less", F64, BOOL, BF16, F64, BOOL, BOOL, 0
    yield "formula::Where", C64, F32, C64, BF16, BOOL, C64, 1


_REDUCTIONS = {"T Map kMode": REDUCTIONS[: len(REDUCE_ONLY)]}
TEMPLATES = {
    ("common/arithmetic/arithmetic.cu", "arithmetic"): {
        "Formula T Out A B C D kResult": list(_formulas()),
        "kArrays kWidth kUnroll kRank kContiguous": [(13, 1, 2, 2, 9)],
    },
    ("common/reduce/statistics.cu", "slice_extremes"): _REDUCTIONS | {"kMinimum": FLAG},
    ("common/reduce/statistics.cu", "slice_variances"): _REDUCTIONS,
}


def _with_gradients(f):
    def case(x, y, dy):
        result, pullback = ck.vjp(f, x, y)
        return result, *pullback(dy)

    case.__name__ = f.__name__
    return case


def scaled(x, weight):
    return x * weight


def statistics(x, y):
    return np.stack([x.max(0), y.min(0), x.std(0)], 1)


def sliced(x, y):
    return np.concatenate([np.where(x > 0, np.exp(x), y)[:, :24], x[:, 8:]], 1)


def residual_block(x, y):
    return ck.batch_norm(ck.conv(x, y), training=True, activation="relu", residual=x)


def transformer_block(x, y):
    qkv = ck.linear(ck.layer_norm(x), y).reshape(len(x), 3, -1).swapaxes(0, 1)
    return x + ck.attention(*qkv / 8)


def _classifier(is_weighted):
    def classifier(x, y):
        weight = ck.stop_gradient(abs(y[:, 0])) if is_weighted else None
        return ck.cross_entropy(ck.linear(x, y), [*range(len(x))], weight=weight, reduction="none")

    return classifier


IMAGES = 5, 16, 7, 9
WORKLOAD = USUAL = [
    Case(
        _with_gradients(residual_block),
        {"x": IMAGES, "y": (16, 16, 1, 1), "dy": IMAGES},
        {},
        F32,
        LAST,
    ),
    Case(_with_gradients(transformer_block), {"x": (37, 16), "y": (48, 16), "dy": (37, 16)}),
    Case(_with_gradients(_classifier(False)), {"x": (9, 8), "y": (2051, 8), "dy": (9,)}),
    Case(_with_gradients(_classifier(True)), {"x": (5, 8), "y": (131, 8), "dy": (5,)}),
    Case(
        _with_gradients(scaled),
        {"x": (5, 24, 7, 9), "y": (24, 1, 1), "dy": (5, 24, 7, 9)},
        {},
        BF16,
        {"x": LAST},
    ),
    Case(_with_gradients(statistics), {"x": (3001, 37), "y": (50, 37), "dy": (37, 3)}),
    Case(_with_gradients(sliced), {"x": (33, 40), "y": (33, 1), "dy": (33, 56)}),
]
