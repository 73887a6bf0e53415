"""Agreement with a PyTorch formulation in float64, whose gradients come from autograd."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.psa.problems import cases, run

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")


def owner_matrix(attention, mask_size):
    """E[owner, other]: pad each owner's mask with zeros, and cut the image out of it."""
    images, _, height, width = attention.shape
    mask_height, mask_width = map(int, np.broadcast_to(mask_size, 2))
    masks = attention.permute(0, 2, 3, 1).reshape(images, height, width, mask_height, mask_width)
    masks = torch.nn.functional.pad(masks, (width, width, height, height))
    top, left = height + (mask_height - 1) // 2, width + (mask_width - 1) // 2
    rows = [
        masks[:, h, w, top - h : top - h + height, left - w : left - w + width].flatten(1)
        for h, w in np.ndindex(height, width)
    ]
    return torch.stack(rows, dim=1)


def torch_psa(x, attention, mode, softmax, normalization_factor, compact, tf32, mask_size=None):
    height, width = x.shape[2:]
    if compact:
        matrix = attention.flatten(2).transpose(1, 2)
    else:
        matrix = owner_matrix(attention, mask_size or (2 * height - 1, 2 * width - 1))
    if mode == "collect":
        matrix = matrix.transpose(1, 2)
    if softmax:
        matrix = matrix.softmax(dim=1)
    return (x.flatten(2) @ matrix).reshape(x.shape) / (normalization_factor or attention.shape[1])


@given(case=cases(st.just(np.dtype(np.float64))))
def test_values_and_gradients(backend, case):
    inputs = [torch.tensor(array, requires_grad=True) for array in (case.x, case.attention)]
    y = torch_psa(*inputs, **case.options)
    expected = y.detach(), *torch.autograd.grad(y, inputs, torch.tensor(case.dy))
    for got, wanted in zip(run(backend, case), expected, strict=True):
        np.testing.assert_allclose(got, wanted.numpy(), rtol=1e-11, atol=1e-11)
