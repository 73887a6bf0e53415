"""Cases of the optimiser for the shared suites. See tests/support/families.py."""

import cupy_kernels as ck
from tests.hardening.case import Case
from tests.support.cases import BF16, F16, F32, F64, LAST

_LIST = {"kTensors kChunk": [(90, 2048)]}
TEMPLATES = {
    ("adam/adam.cu", "adam_sum_squares"): _LIST | {"Grad": [BF16, F64]},
    ("adam/adam.cu", "adam_begin_step"): {"Real": [F32, F64]},
    ("adam/adam.cu", "adam_update"): _LIST | {"Param Grad": [(F16, F32), (F32, BF16), (F64, F64)]},
}


def adam(p, dp, q, dq):
    """The moments are left out, since they are wider than a half case's bounds."""
    state = ck.adam_state([p, q])
    for _ in range(2):
        ck.adam_step([p, q], [dp, dq], state, lr=2**-6, weight_decay=0.5, max_grad_norm=2)
    return p, q


_SHAPES = {"p": (9, 30, 7, 7), "dp": (9, 30, 7, 7), "q": (5,), "dq": (5,)}
WORKLOAD = USUAL = [
    Case(adam, _SHAPES, dtype=F32, layout={"p": LAST}),
    Case(adam, _SHAPES, dtype=F64),
]
