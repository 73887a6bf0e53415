"""Cases of dropout for the shared suites. See tests/support/families.py."""

import cupy_kernels as ck
from tests.hardening.case import Case
from tests.support.calls import normals
from tests.support.cases import F16, F32, LAST, RANDOM, of_x

USUAL = [
    of_x(ck.dropout, (3, 24, 6, 6), F16, LAST, seed=0),
    of_x(ck.alpha_dropout, (3, 5, 7), F32, LAST, seed=0),
    Case(ck.dropout, {"x": (5, 77), "seed": (1,)}),
]
WORKLOAD = USUAL


def draw_dropout(draws):
    return of_x(draws.pick(ck.dropout, ck.alpha_dropout), draws.images(), *draws.form(), **RANDOM)


DRAWS = {"dropout": draw_dropout}
CHANGING = {
    "dropout": lambda n, c, h, w: of_x(ck.dropout, (n, c, h, w), F16, LAST, seed=n * c),
}

_normal = normals()
_X = _normal(5, 4, 3, 4)
DIFFERENTIABLE = [("dropout", {"x": _X, "seed": 1}), ("alpha_dropout", {"x": _X, "seed": 2})]
