"""Cases of the activations for the shared suites. See tests/support/families.py."""

import cupy_kernels as ck
from cupy_kernels._core.activations import MODES
from tests.hardening.case import Case
from tests.support.calls import RRELU, normals
from tests.support.cases import BF16, F16, F32, F64, LAST, RANDOM, of_x
from tests.support.templates import FLAG

TEMPLATES = {
    ("activations/complex_softshrink.cu", "complex_softshrink"): {
        "T kWidth kUnroll kRank kContiguous": [(F32, 2, 2, 1, 7), (F64, 1, 1, 3, 0)],
        "kGradient": FLAG,
    }
}

USUAL = [
    of_x(ck.softshrink, (5, 77), "complex64"),
    of_x(ck.gelu, (3, 1001), BF16),
    of_x(ck.selu, (5, 7, 33), F32, "stepped"),
    of_x(ck.relu, (5, 7, 33), F16, {"x": "offset", "dy": "reversed"}),
    of_x(ck.tanh, (2, 3, 2, 3, 5), F64, "cropped"),
    of_x(ck.activation, (9, 31), F32, "unaligned", mode="silu", alpha=2),
    of_x(ck.rrelu, (3, 1001), F16, **RANDOM),
    of_x(ck.rrelu, (3, 8, 6, 6), F16, LAST, **RANDOM),
    Case(ck.selu_backward, {"dy": (5, 77), "y": (5, 77)}),
    Case(ck.add_tensor, {"dest": (9, 31), "src": (31,), "alpha": (), "beta": ()}),
    Case(ck.add_tensor, {"dest": (3, 5, 7, 7), "src": (5, 1, 1)}, {"alpha": 2}),
]
WORKLOAD = USUAL


def draw_activation(draws):
    shape = draws.images()
    return draws.pick(
        of_x(ck.activation, shape, *draws.form(), mode=draws.pick(*sorted(MODES)), alpha=2),
        of_x(ck.rrelu, shape, *draws.form(), **RANDOM),
        Case(ck.add_tensor, {"dest": shape, "src": shape[-1:]}, {}, *draws.form()),
    )


DRAWS = {"activations": draw_activation}
CHANGING = {
    "gelu": lambda n, c, h, w: of_x(ck.gelu, (n, c, h, w)),
    "add_tensor": lambda n, c, h, w: Case(ck.add_tensor, {"dest": (n, c, h, w), "src": (c, 1, 1)}),
}

_normal = normals()
_X = _normal(5, 4, 3, 4)
DIFFERENTIABLE = [
    *((name, {"x": _X}) for name in MODES if hasattr(ck, name)),
    ("rrelu", {"x": _X, **RRELU[1]}),
    ("activation", {"x": _X, "mode": RRELU, "alpha": 2}),
]
_DY = _normal(5, 2, 4)
OTHER_CALLS = [("selu_backward", {"dy": _DY, "y": _DY + 1})]
