"""Agreement with PyTorch on the CPU, in float64."""

import numpy as np
import pytest

import cupy_kernels as ck


def assert_agrees_with_torch(backend, ours, theirs, arrays, **options):
    """`arrays` are the differentiable arguments, by name. Only `ours` is given the options."""
    torch = pytest.importorskip("torch")
    leaves = [torch.tensor(array).contiguous().requires_grad_() for array in arrays.values()]
    result = theirs(*leaves)
    dy = np.random.default_rng(0).normal(size=(2, *result.shape))
    dy = dy[0] + 1j * dy[1] if result.is_complex() else dy[0, ...]
    expected = [result.detach(), *torch.autograd.grad(result, leaves, torch.tensor(dy))]
    y, pullback = ck.vjp(ours, **{name: backend.put(a) for name, a in arrays.items()}, **options)
    gradients = backend.call(pullback, dy)
    got = [backend.get(y), *(gradients if len(arrays) > 1 else [gradients])]
    for values, tensor in zip(got, expected, strict=True):
        assert values.shape == tensor.shape
        np.testing.assert_allclose(values, tensor.resolve_conj().numpy(), 1e-10, 1e-11)
