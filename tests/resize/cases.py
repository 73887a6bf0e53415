"""Cases of `resize` for the shared suites. See tests/support/families.py."""

import cupy_kernels as ck
from tests.support.calls import normals, with_gradients
from tests.support.cases import F16, F32, F64, LAST, LONG_INDICES, forced, of_x
from tests.support.templates import FLAG, LONG, SHORT

RESIZES = {
    "T Index kVector": [(F16, SHORT, 8), (F64, LONG, 1)],
    "kChannelsLast": FLAG,
    "kLinear": FLAG,
}
TEMPLATES = {
    ("resize/forward.cu", "resize"): RESIZES,
    ("resize/backward.cu", "resize_backward"): RESIZES | {"kLanes": [4]},
    ("resize/tables.cu", "resize_totals"): {},
    ("resize/tables.cu", "resize_tables"): {
        "Real Index kBackward": [(F32, SHORT, False), (F64, LONG, True)]
    },
    ("resize/separable.cu", "resize_separable"): {
        "T Index kPack kWidth kRows kOneWindow": [
            (F16, SHORT, 8, 2, 16, True),
            (F32, SHORT, 4, 1, 4, False),
            (F64, LONG, 1, 1, 1, False),
        ]
    },
}

USUAL = [
    of_x(ck.resize, (1, 1, 12000), F32, size=2, mode="cubic", antialias=True),
    of_x(ck.resize, (3, 3, 7, 9), F32, size=(30, 41)),
    of_x(ck.resize, (2, 8, 17, 9), F16, LAST, size=(5, 20), align_corners=True),
    of_x(ck.resize, (2, 3, 5, 4, 7), F64, size=(3, 9, 8), mode="nearest"),
    of_x(ck.resize, (2, 3, 5, 4, 8), F16, scale_factor=2, mode="trilinear"),
    of_x(ck.resize, (2, 70, 17, 9), F32, LAST, size=(5, 20), mode="cubic", antialias=True),
]
WORKLOAD = USUAL + forced(LONG_INDICES, of_x(ck.resize, (3, 3, 19, 21), size=8))


def draw_resize(draws):
    shape = draws.images()
    mode = draws.pick("nearest", "linear", "cubic")
    options = {"mode": mode, "antialias": mode != "nearest" and draws.pick(False, True)}
    return of_x(ck.resize, shape, *draws.form(), size=draws.image(len(shape) - 2), **options)


DRAWS = {"resize": draw_resize}
CHANGING = {
    "resize": lambda n, c, h, w: of_x(ck.resize, (n, c, h, w), size=(w + c, 2 * h)),
    "cubic": lambda n, c, h, w: of_x(ck.resize, (n, c, h, w), size=(w + c, 2 * h), mode="cubic"),
}

_normal = normals()
DIFFERENTIABLE = [("resize", {"x": _normal(5, 4, 3, 4), "size": (4, 3)})]
UNBATCHED = with_gradients([("resize", {"x": _normal(2, 5, 4), "size": (3, 7)})])
