"""Cases of gated linear units for the shared suites. See tests/support/families.py."""

import cupy_kernels as ck
from tests.support.calls import RRELU, normals
from tests.support.cases import BF16, F16, F64, FUSED_RANDOM, LAST, of_x
from tests.support.templates import FLAG, FUSED, LONG, SHORT

TEMPLATES = {
    ("glu/glu.cu", "glu"): FUSED
    | {"T Index kWidth": [(F16, SHORT, 8), (F64, LONG, 1)], "kGradient": FLAG}
}
WORKLOAD = USUAL = [
    of_x(ck.glu, (37, 48), BF16, activation="silu"),
    of_x(ck.glu, (3, 6, 5, 5), layout=LAST, axis=1, activation=FUSED_RANDOM),
]

_X = normals()(5, 4, 3, 4)
DIFFERENTIABLE = [("glu", {"x": _X}), ("glu", {"x": _X, "axis": 1, "activation": RRELU})]
