"""Random PSA problems."""

import numpy as np
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.psa.oracle import Case
from tests.support.arrays import floats, generators, normal

MODES = ["collect", "distribute"]
CONTIGUOUS = ("contiguous",) * 3


def make_case(shape, dtype=np.float32, layouts=CONTIGUOUS, random=None, **options):
    """`layouts` are those of dy, x and attention."""
    random = random or np.random.default_rng(0)
    images, _, height, width = shape
    mask_size = options.get("mask_size") or (2 * height - 1, 2 * width - 1)
    cells = height * width if options.get("compact") else np.broadcast_to(mask_size, 2).prod()
    dy, x = (normal(random, shape, dtype, layout) for layout in layouts[:2])
    attention = normal(random, (images, cells, height, width), dtype, layouts[2], scale=2)
    return Case(dy, x, attention, options)


def run(backend, case):
    """y, dx and dattention, through `vjp`."""
    dy, x, attention = backend.put_all(case.dy, case.x, case.attention)
    y, pullback = ck.vjp(ck.psa, x, attention, **case.options)
    return [backend.get(array) for array in (y, *pullback(dy))]


# Sizes on both sides of a 32-wide tile, in images that are square, flat and thin.
image_sizes = st.one_of(
    st.tuples(st.integers(1, 9), st.integers(1, 9)),
    st.tuples(st.integers(1, 2), st.integers(30, 36)).flatmap(st.permutations),
)


def mask_sizes(height, width):
    return st.one_of(
        st.tuples(st.integers(1, 2 * height + 2), st.integers(1, 2 * width + 2)),
        st.integers(1, 8),
        st.none(),
    )


@st.composite
def cases(draw, dtypes=floats, layouts=None):
    height, width = draw(image_sizes)
    shape = draw(st.integers(1, 3)), draw(st.sampled_from([3, 1, 6, 8, 33])), height, width
    options = {
        "mode": draw(st.sampled_from(MODES)),
        "softmax": draw(st.sampled_from([True, True, False])),
        "normalization_factor": draw(st.sampled_from([1.0, 1.0, None, -0.3])),
        "tf32": draw(st.sampled_from([False, False, True])),
        "compact": draw(st.sampled_from([False, False, False, True])),
    }
    if not options["compact"]:
        options["mask_size"] = draw(mask_sizes(height, width))
    chosen = CONTIGUOUS if layouts is None else [draw(layouts) for _ in range(3)]
    return make_case(shape, draw(dtypes), chosen, draw(generators), **options)
