"""Template values that several families' kernels take."""

import numpy as np

from tests.support.arrays import BFLOAT16, FLOATS

FLAG = [False, True]
SHORT, LONG = OFFSETS = [np.dtype(np.int32), np.dtype(np.int64)]
# An array's type, and that of the operand which is made from it.
STAGED = [(t, t) for t in FLOATS] + [(t, FLOATS[0]) for t in (np.dtype(np.float16), BFLOAT16)]

WALKS = [(4, 2, 1, 15), (2, 1, 3, 5), (1, 4, 6, 0), (1, 4, 2, 1)]
# A pack of the widest type is at most 16 bytes.
PACKED = [
    (dtype, min(w, 16 // dtype.itemsize), *rest)
    for dtype, (w, *rest) in zip(FLOATS, WALKS, strict=True)
]
FUSED = {"Function kRandom": [("Identity", False), ("LeakyRelu", True)]}
