"""One small call of every public operator, in float64 NumPy arrays."""

import numpy as np

import cupy_kernels as ck
from cupy_kernels._core.activations import MODES

RANDOM = "rrelu", {"training": True, "seed": 3}
TABLE = ck.make_rank_offset([0, 1, 0, 2, 1], [1, 1, 2, 1, 2], 2)


def _calls():
    random = np.random.default_rng(0)

    def normal(*shape):
        return random.normal(size=shape)

    x, z, rows = normal(5, 4, 3, 4), normal(5, 3) + 1j * normal(5, 3), normal(5, 3)
    channels = {"weight": normal(4), "bias": normal(4)}
    running = {"running_mean": normal(4), "running_var": 1 + random.random(4)}
    labels = np.where(random.random((5, 3, 4)) < 0.3, -100, random.integers(0, 4, (5, 3, 4)))
    conv = {"x": x, "w": normal(6, 2, 2, 2), "bias": normal(6), "groups": 2, "padding": 1}
    table = {"rank_offset": TABLE}
    yield from ((name, {"x": x}) for name in MODES if hasattr(ck, name))
    yield from [
        ("rrelu", {"x": x, **RANDOM[1]}),
        ("activation", {"x": x, "mode": RANDOM, "alpha": 2}),
        ("dropout", {"x": x, "seed": 1}),
        ("alpha_dropout", {"x": x, "seed": 2}),
        ("complex_exp", {"z": z}),
        ("complex_log", {"z": normal(5, 3, 2)}),
        ("complex_pow", {"z": z, "p": 1.5j}),
        ("exp_log_pow", {"z": z, "p": 2}),
        ("softmax", {"x": x, "axis": (1, 3)}),
        ("log_softmax", {"x": x, "axis": 0}),
        ("batch_norm", {"x": x, "training": True}),
        ("batch_norm", {"x": x, "training": True, **channels, **running, "activation": "gelu"}),
        ("batch_norm", {"x": x, "training": True, **channels, "activation": RANDOM}),
        ("batch_norm", {"x": x, "training": False, **channels, **running}),
        ("max_pool", {"x": x, "window": 2, "stride": 1}),
        ("avg_pool", {"x": x, "window": 2, "padding": 1}),
        ("adaptive_avg_pool", {"x": x, "output_size": 2}),
        ("resize", {"x": x, "size": (4, 3)}),
        ("conv", conv),
        ("conv", conv | {"activation": RANDOM}),
        ("conv_transpose", {"x": x, "w": normal(4, 2, 2, 2), "stride": 2, "activation": "relu"}),
        ("psa", {"x": x, "attention": normal(5, 9, 3, 4), "mask_size": 3}),
        ("psa_mask", {"attention": normal(5, 9, 3, 4), "mask_size": 3}),
        ("rank_attention", {"x": rows, **table, "param": normal(12, 2)}),
        ("rank_expand_input", {"x": rows, **table}),
        ("rank_expand_param", {"param": normal(12, 2), **table}),
        *(
            ("cross_entropy", {"logits": x, "labels": labels, "reduction": r})
            for r in ("mean", "sum", "none")
        ),
    ]


def fresh(arguments):
    return {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in arguments.items()}


def _with_dy(name, arguments):
    y = getattr(ck, name)(**fresh(arguments))
    dy = np.random.default_rng(1).normal(size=y.shape).astype(y.dtype)
    return f"{name}_backward", {"dy": dy, **arguments}


DIFFERENTIABLE = list(_calls())
_X, _DY, _W = (np.random.default_rng(2).normal(size=s) for s in [(5, 2, 4), (5, 3, 3), (3, 2, 2)])
CALLS = [
    *DIFFERENTIABLE,
    *(_with_dy(*call) for call in DIFFERENTIABLE),
    ("selu_backward", {"dy": _X, "y": _X + 1}),
    ("softmax_backward", {"dy": _X, "y": ck.softmax(_X)}),
    ("conv_backward_input", {"dy": _DY, "w": _W, "x_shape": _X.shape}),
    ("conv_backward_weight", {"dy": _DY, "x": _X, "w_shape": _W.shape}),
    ("conv_backward_bias", {"dy": _DY}),
    ("conv_backward", {"dy": _DY, "x": _X, "w": _W, "wrt": "w"}),
    ("make_rank_offset", {"page_view": np.array([0, 1, 0, 1]), "rank": np.array([1, 1, 2, 3])}),
    ("rank_merge_param_grad", {"expanded_grad": _X.reshape(20, 2), "rank_offset": TABLE}),
]
_IMAGE, _KERNEL = _X.reshape(2, 5, 4), _W.reshape(3, 2, 2, 1)
_WITHOUT_BATCH = [
    ("conv", {"x": _IMAGE, "w": _KERNEL, "bias": _W[:, 0, 0], "activation": RANDOM}),
    ("conv", {"x": _IMAGE[:, 0], "w": _W, "padding": 1}),
    ("conv_transpose", {"x": _DY[:3], "w": _KERNEL, "stride": 2}),
    ("max_pool", {"x": _IMAGE, "window": (2, 3), "stride": 1}),
    ("avg_pool", {"x": _IMAGE[:, 0], "window": [2]}),
    ("adaptive_avg_pool", {"x": _IMAGE[None], "output_size": (1, None, 3)}),
    ("resize", {"x": _IMAGE, "size": (3, 7)}),
]
UNBATCHED = [
    *_WITHOUT_BATCH,
    *(_with_dy(*call) for call in _WITHOUT_BATCH),
    ("conv_backward_input", {"dy": _DY[0], "w": _W, "x_shape": _X.shape[1:]}),
    ("conv_backward_weight", {"dy": _DY[0], "x": _X[0], "w_shape": _W.shape}),
]
# One activation stands for those that take only x.
WITH_OPTIONS = [c for c in CALLS if set(c[1]) - {"x", "dy"} or c[0].startswith("gelu")]


def names(calls):
    return [name for name, _ in calls]


def converted(convert, arguments):
    return {k: convert(v) if isinstance(v, np.ndarray) else v for k, v in fresh(arguments).items()}


def assert_results(got, expected, fetch, tolerance=1e-12):
    """Arrays, or tuples of arrays and None."""
    if not isinstance(expected, tuple):
        got, expected = [got], [expected]
    for values, exact in zip(got, expected, strict=True):
        assert (values is None) == (exact is None)
        if exact is not None:
            np.testing.assert_allclose(fetch(values), exact, tolerance, tolerance, strict=True)
