"""Cases of `pad` for the shared suites. See tests/support/families.py."""

import cupy_kernels as ck
from tests.pad.oracle import MODES
from tests.support.calls import normals
from tests.support.cases import BF16, F16, F32, F64, LAST, LONG_INDICES, forced, of_x
from tests.support.templates import LONG, SHORT

FILE = "common/boundary/pad.cu"
TEMPLATES = {
    (FILE, "pad"): {
        "Index kBytes kCount kRank kParts": [
            (SHORT, 2, 8, 3, 4),
            (LONG, 16, 1, 1, 1),
            (SHORT, 1, 8, 2, 2),
        ]
    },
    (FILE, "pad_adjoint"): {
        "T Out Index kCount kRank kParts kLongSums": [
            (F16, F16, SHORT, 1, 3, 16, False),
            (F32, BF16, SHORT, 4, 1, 1, True),
            (F64, F64, LONG, 2, 5, 2, True),
        ]
    },
}

USUAL = [
    of_x(ck.pad, (2, 3, 9, 16), F16, padding=3, mode="reflect"),
    of_x(ck.pad, (2, 4, 5, 3, 7), F32, LAST, padding=[(9, -1), 0, 2], mode="wrap"),
    of_x(ck.pad, (2, 3, 11), "complex64", padding=2, value=1j),
]
WORKLOAD = USUAL + forced(LONG_INDICES, of_x(ck.pad, (3, 3, 19, 21), padding=4, mode="edge"))


def draw_pad(draws):
    shape = draws.images()
    padding = [(draws.size(300) - 1, draws.pick(0, 1, 3)) for _ in shape[2:]]
    return of_x(ck.pad, shape, *draws.form(), padding=padding, mode=draws.pick(*MODES))


DRAWS = {"pad": draw_pad}
CHANGING = {"pad": lambda n, c, h, w: of_x(ck.pad, (n, c, h, w), padding=n, mode="reflect")}
DIFFERENTIABLE = [("pad", {"x": normals()(5, 4, 3, 4), "padding": (0, 2), "mode": "symmetric"})]
