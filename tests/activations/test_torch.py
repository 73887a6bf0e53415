"""Agreement with PyTorch in float64: values, gradients, kinks and the complex convention."""

import numpy as np
import pytest

import cupy_kernels as ck

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")
functional = torch.nn.functional

PLAIN = "gelu hardswish logsigmoid mish relu relu6 rrelu selu sigmoid silu softplus softsign tanh"
ACTIVATIONS = [
    *((name, {}) for name in PLAIN.split()),
    ("tanhshrink", {}),
    # PyTorch's gradient rounds this alpha to float32.
    ("celu", {"alpha": 0.25}),
    ("elu", {"alpha": 2}),
    ("gelu", {"approximate": "tanh"}),
    ("hardtanh", {"min_val": -2, "max_val": 0.5}),
    ("leaky_relu", {"negative_slope": 0.2}),
    ("softshrink", {"lambd": 1.5}),
]


def assert_agree(backend, ours, theirs, x, dy, **options):
    leaf = torch.tensor(x, requires_grad=True)
    expected = theirs(leaf, **options)
    (gradient,) = torch.autograd.grad(expected, leaf, torch.tensor(dy))
    y, pullback = ck.vjp(ours, backend.put(x), **options)
    np.testing.assert_allclose(backend.get(y), expected.detach().numpy(), 1e-12, 1e-14)
    np.testing.assert_allclose(
        backend.call(pullback, dy), gradient.resolve_conj().numpy(), 1e-12, 1e-13
    )


@pytest.mark.parametrize(("name", "options"), ACTIVATIONS, ids=str)
def test_activations(backend, name, options):
    x = np.arange(-64, 65) / 8
    assert_agree(backend, getattr(ck, name), getattr(functional, name), x, np.cos(x), **options)


@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        (ck.complex_exp, torch.exp, {}),
        (ck.complex_log, torch.log, {}),
        (ck.complex_pow, lambda z, p: z**p, {"p": -3}),
        (ck.complex_pow, lambda z, p: z**p, {"p": 0.3 - 2j}),
        (ck.exp_log_pow, lambda z, p: z.exp().log() ** p, {"p": 1.5 + 0.5j}),
    ],
)
def test_complex_functions(backend, ours, theirs, options):
    z, dy = np.random.default_rng(0).normal(0, 4, (2, 100, 2)) @ [1, 1j]
    assert_agree(backend, ours, theirs, z, dy, **options)
