"""For each family, calls whose sizes are drawn at random and whose options stay as they are."""

import cupy_kernels as ck
from tests.hardening.case import Case
from tests.hardening.workload import (
    F16,
    F32,
    LAST,
    batch_norm,
    conv,
    conv_transpose,
    cross_entropy,
    of_x,
    psa,
    rank_attention,
)

# Each takes a batch, a number of channels, a height and a width.
FAMILIES = {
    "gelu": lambda n, c, h, w: of_x(ck.gelu, (n, c, h, w)),
    "dropout": lambda n, c, h, w: of_x(ck.dropout, (n, c, h, w), F16, LAST, seed=n * c),
    "add_tensor": lambda n, c, h, w: Case(ck.add_tensor, {"dest": (n, c, h, w), "src": (c, 1, 1)}),
    "exp_log_pow": lambda n, c, h, w: Case(ck.exp_log_pow, {"z": (n, c, h)}, {"p": 1.5}, "F"),
    "softmax": lambda n, c, h, w: of_x(ck.softmax, (n, c, h * w)),
    "cross_entropy": lambda n, c, h, w: cross_entropy((n * h, c * w + 2)),
    "batch_norm": lambda n, c, h, w: batch_norm((n, c, h, w)),
    "max_pool": lambda n, c, h, w: of_x(ck.max_pool, (n, c, h, w), window=3, stride=2, padding=1),
    "adaptive_avg_pool": lambda n, c, h, w: of_x(ck.adaptive_avg_pool, (n, c, h, w), output_size=3),
    "resize": lambda n, c, h, w: of_x(ck.resize, (n, c, h, w), size=(w + c, 2 * h)),
    "conv": lambda n, c, h, w: conv((n, 64 + c, h, w), (64, 64 + c, 3, 3), F16, LAST, padding=1),
    "depthwise": lambda n, c, h, w: conv((n, c, h, w), (c, 1, 3, 3), groups=c, padding=1),
    "conv_transpose": lambda n, c, h, w: conv_transpose((n, 24, h, w), (24, c, 2, 2), stride=2),
    "rank_attention": lambda n, c, h, w: rank_attention(n * h, 3, c, w, F32),
    "psa": lambda n, c, h, w: psa((n, c, h, w), 5),
}
