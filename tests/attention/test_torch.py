"""Agreement with PyTorch's scaled_dot_product_attention."""

import numpy as np
import pytest

import cupy_kernels as ck
from tests.attention.oracle import arrays, run
from tests.support.cases import BF16, F16, F32, F64
from tests.support.compare import assert_accurate_overall


def expected(torch, place, q, k, v, dy, mask=None, bias=None, causal=False, scale=None):
    """In float64."""
    given = [x for x in (q, k, v, bias) if x is not None]
    leaves = [torch.tensor(x.astype(F64), device=place, requires_grad=True) for x in given]
    extra = leaves[3:] if mask is None else [torch.tensor(mask, device=place)]
    y = torch.nn.functional.scaled_dot_product_attention(
        *leaves[:3], *extra, is_causal=bool(causal), scale=scale, enable_gqa=True
    )
    gradients = torch.autograd.grad(y, leaves, torch.tensor(dy.astype(F64), device=place))
    return [tensor.detach().cpu().numpy() for tensor in (y, *gradients)]


def assert_agrees(torch, place, backend, dtype, option, queries, keys, dim):
    random = np.random.default_rng(0)
    call = arrays(random, dtype, (2, 2), queries, keys, dim, group=2)
    call[option] = {
        "mask": random.random((2, 1, queries, keys)) < 0.7,
        "bias": random.normal(size=(4, queries, keys)).astype(dtype),
        "causal": "top_left",
        "scale": 0.125,
    }[option]
    for got, exact in zip(run(backend, **call), expected(torch, place, **call), strict=True):
        assert_accurate_overall(got, exact)


OPTIONS = pytest.mark.parametrize("option", ["mask", "bias", "causal", "scale"])


@OPTIONS
def test_on_the_cpu(torch, backend, option):
    assert_agrees(torch, "cpu", backend, F64, option, 20, 35, 8)


@OPTIONS
@pytest.mark.parametrize("dtype", [F16, BF16, F32], ids=str)
@pytest.mark.parametrize("dim", [32, 64, 128, 256])
def test_on_the_gpu(torch, gpu, option, dtype, dim):
    assert_agrees(torch, "cuda", gpu, dtype, option, 1000, 1300, dim)


def test_wrapped_attention_draws_a_seed_only_to_drop(torch):
    x, state = torch.ones(1, 2, 2), torch.get_rng_state()
    ck.torch.wrap(ck.attention)(x, x, x)
    assert torch.equal(state, torch.get_rng_state())
    ck.torch.wrap(ck.attention)(x, x, x, dropout=0.5)
    assert not torch.equal(state, torch.get_rng_state())
