"""AdamW in NumPy, in double precision."""

from math import isfinite, sqrt

import numpy as np

from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._ops.adam.problem import AdamOptions, Work
from cupy_kernels._types import Array


def step(options: AdamOptions, work: Work, count: Array, norm: Array) -> None:
    lr, beta1, beta2, eps, weight_decay, max_grad_norm = options
    grads = [as_pairs(tensor.grad).astype(np.float64) for tensor in work.tensors]
    norm[...] = root = sqrt(sum(np.vdot(grad, grad) for grad in grads))
    if not isfinite(root):
        return
    count += 1
    scale, steps = min(max_grad_norm / (root + 1e-6), 1), count.item()
    for tensor, grad in zip(work.tensors, grads, strict=True):
        param, _, exp_avg, exp_avg_sq = map(as_pairs, tensor)
        exp_avg[...] = m = beta1 * exp_avg.astype(np.float64) + (1 - beta1) * scale * grad
        v = beta2 * exp_avg_sq.astype(np.float64) + (1 - beta2) * (scale * grad) ** 2
        exp_avg_sq[...] = v
        change = m / (1 - beta1**steps) / (np.sqrt(v / (1 - beta2**steps)) + eps)
        param[...] = param.astype(np.float64) * (1 - lr * weight_decay) - lr * change
