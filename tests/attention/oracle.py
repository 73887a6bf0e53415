"""Attention by its formula in float64, with the bounds of docs/accuracy.md on each element."""

import numpy as np

import cupy_kernels as ck
from tests.support.arrays import normal
from tests.support.compare import (
    assert_accurate_overall,
    assert_within,
    compute_type,
    eps,
    relative_error,
    sum_error,
)

NAMES = "y", "dq", "dk", "dv", "dbias"


def arrays(random, dtype, heads, queries, keys, dim, vo_dim=None, group=1, layout="contiguous"):
    """q, k, v and dy. `heads` are the batch axes and the kv heads."""
    all_heads, vo_dim = (*heads[:-1], heads[-1] * group), dim if vo_dim is None else vo_dim
    shapes = {
        "q": (*all_heads, queries, dim),
        "k": (*heads, keys, dim),
        "v": (*heads, keys, vo_dim),
        "dy": (*all_heads, queries, vo_dim),
    }
    return {name: normal(random, shape, dtype, layout) for name, shape in shapes.items()}


def _weights(logits, mask, causal):
    queries, keys = logits.shape[-2:]
    offset = {False: keys, True: 0, "top_left": 0, "bottom_right": keys - queries}[causal]
    attends = np.tri(queries, keys, offset, bool) & (True if mask is None else mask)
    logits = np.where(attends, logits, -np.inf)
    weights = np.exp(logits - logits.max(-1, keepdims=True, initial=-1e300))
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1)


def exact_and_bounds(
    q, k, v, dy, mask=None, bias=None, causal=False, scale=None, dropout=0.0, seed=None, tf32=False
):
    """A pair for each of NAMES."""
    dtype, real = q.dtype, compute_type(q.dtype)
    is_tf32 = tf32 and dtype == np.float32
    rounding = 2.0**-10 if is_tf32 else eps(dtype) * (dtype.itemsize == 2)
    scale = float(real.type(q.shape[-1] ** -0.5 if scale is None else scale))
    # The equal elements of a broadcast view all round the same way.
    rounds_alike = any(0 in x.strides for x in (q, k, v, dy))
    group = q.shape[-3] // k.shape[-3]
    q, dy = (x.astype(np.float64) for x in (q, dy))
    k, v = (np.repeat(x.astype(np.float64), group, -3) for x in (k, v))

    def product(a, b, a_error=0, rounds=True):
        share = sum_error(a.shape[-1], dtype) + rounding * (rounds and rounds_alike)
        error = (a_error + share * abs(a)) @ abs(b)
        return a @ b, error + 4 * rounding * rounds * np.sqrt(a**2 @ b**2)

    def per_kv_head(x):
        return x.reshape(*x.shape[:-3], x.shape[-3] // group, group, *x.shape[-2:]).sum(-3)

    def rows(x):
        return x.sum(-1, keepdims=True)

    products, product_error = product(q, k.mT, rounds=is_tf32)
    logits = scale * products + (0 if bias is None else bias.astype(np.float64))
    p = _weights(logits, mask, causal)
    sizes = np.where(p > 0, abs(logits) - np.log(p + 1e-300), 0)
    own_error = abs(scale) * product_error + (16 + 2 * sizes) * eps(real)
    p_error = p * (own_error + rows(p * own_error) + sum_error(k.shape[-2], dtype))
    kept = ck.dropout(np.ones(p.shape, real), dropout, seed=seed).astype(np.float64)
    y, y_error = product(p * kept, v, p_error * kept)

    dp, dp_error = (x * kept for x in product(dy, v.mT, rounds=is_tf32))
    delta = rows(dy * y)
    delta_error = rows(abs(dy) * (y_error + (eps(dtype) + sum_error(y.shape[-1], dtype)) * abs(y)))
    ds = p * (dp - delta)
    ds_error = p_error * abs(dp - delta) + p * (dp_error + delta_error)
    # As an operand in float16, it may be subnormal.
    operand_error = ds_error + 2.0**-25 * (dtype == np.float16) * (p > 0)
    dq, dq_error = product(ds, k, operand_error)
    dk, dk_error = map(per_kv_head, product(ds.mT, q, operand_error.mT))
    dv = tuple(map(per_kv_head, product((p * kept).mT, dy, (p_error * kept).mT)))
    results = [(y, y_error), (scale * dq, abs(scale) * dq_error)]
    results += (scale * dk, abs(scale) * dk_error), dv
    if bias is None:
        return results
    shape = (1,) * (p.ndim - bias.ndim) + bias.shape
    shared = tuple(axis for axis, size in enumerate(shape) if size == 1)
    ds_error += sum_error(p.size // bias.size, dtype) * abs(ds)
    return [*results, tuple(x.sum(shared).reshape(bias.shape) for x in (ds, ds_error))]


def run(backend, dy, **arguments):
    """y and the gradients that exist, through vjp."""
    placed = {n: backend.put(a) if isinstance(a, np.ndarray) else a for n, a in arguments.items()}
    y, pullback = ck.vjp(ck.attention, **placed)
    return [backend.get(x) for x in (y, *pullback(backend.put(dy))) if x is not None]


def check(backend, *, overall=True, **arguments):
    """A gradient that is nearly 0 by cancellation has no relative error to hold `overall`."""
    results = run(backend, **arguments)
    for name, got, (exact, bound) in zip(
        NAMES, results, exact_and_bounds(**arguments), strict=False
    ):
        try:
            assert_within(got, exact, bound)
            if overall and arguments.get("tf32"):
                assert relative_error(got, exact) <= 1e-3
            elif overall:
                # A float32 dbias has the accuracy of the half data beside it.
                assert_accurate_overall(got.astype(arguments["q"].dtype), exact)
        except AssertionError as error:
            error.add_note(f"in {name}")
            raise
    assert len(results) == 4 + (arguments.get("bias") is not None)
    return results
