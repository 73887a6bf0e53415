"""Cases of the complex functions for the shared suites. See tests/support/families.py."""

import cupy_kernels as ck
from tests.hardening.case import Case
from tests.support.calls import normals
from tests.support.cases import F32
from tests.support.templates import FLAG, PACKED

TEMPLATES = {
    ("complex/complex.cu", "complex_function"): {
        "Function": ["Exp", "Log", "WholePower", "Power"],
        "T kWidth kUnroll kRank kContiguous": [
            (t, max(1, w // 2), *rest) for t, w, *rest in PACKED
        ],
        "kWrap": FLAG,
        "kGradient": FLAG,
    },
}

USUAL = [
    Case(ck.exp_log_pow, {"z": (7, 143)}, {"p": 1.5}, "complex64"),
    Case(ck.complex_log, {"z": (7, 9)}, {}, "complex128", "transposed"),
    Case(ck.complex_pow, {"z": (7, 9, 2)}, {"p": 3}, F32, "stepped"),
]
WORKLOAD = USUAL


def draw_complex(draws):
    options = {"p": draws.pick(3, 1.5j)}
    return Case(ck.exp_log_pow, {"z": draws.images()}, options, draws.pick("F", "D"))


DRAWS = {"complex": draw_complex}
CHANGING = {
    "exp_log_pow": lambda n, c, h, w: Case(ck.exp_log_pow, {"z": (n, c, h)}, {"p": 1.5}, "F"),
}

_normal = normals()
_Z = _normal(5, 3) + 1j * _normal(5, 3)
DIFFERENTIABLE = [
    ("complex_exp", {"z": _Z}),
    ("complex_log", {"z": _normal(5, 3, 2)}),
    ("complex_pow", {"z": _Z, "p": 1.5j}),
    ("exp_log_pow", {"z": _Z, "p": 2}),
]
