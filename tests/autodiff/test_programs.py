"""Random programs, against finite differences, PyTorch and the NumPy backend."""

import numpy as np
import pytest

import cupy_kernels as ck
from tests.autodiff.programs import Program


def assert_gradients(got, expected, tolerance):
    scale = max(1, *(np.abs(gradient).max() for gradient in expected))
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 0, tolerance * scale, strict=True)


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_against_finite_differences(first):
    for seed in range(first, first + 100):
        program, random = Program(seed), np.random.default_rng(seed)
        value, gradients = ck.value_and_grad(program.ours)(program.inputs)
        assert value == pytest.approx(program.ours(program.inputs), 1e-11, 1e-11), seed
        for i, (x, gradient) in enumerate(zip(program.inputs, gradients, strict=True)):
            assert (gradient.dtype, gradient.flags.f_contiguous) == (x.dtype, x.flags.f_contiguous)
            real, imaginary = 1e-7 * random.normal(size=(2, *x.shape))
            move = real + 1j * imaginary if x.dtype.kind == "c" else real
            ends = [
                program.ours([*program.inputs[:i], np.asarray(x + m), *program.inputs[i + 1 :]])
                for m in (move, -move)
            ]
            expected = pytest.approx((ends[0] - ends[1]) / 2, 1e-5, 1e-11)
            assert np.vdot(gradient, move).real == expected, seed


@pytest.mark.parametrize("first", range(0, 600, 200))
def test_against_torch(torch, first):
    for seed in range(first, first + 200):
        program = Program(seed)
        leaves = [torch.tensor(x).requires_grad_() for x in program.inputs]
        expected = torch.autograd.grad(
            program.theirs(leaves, torch), leaves, materialize_grads=True
        )
        gradients = ck.grad(program.ours)(program.inputs)
        assert_gradients(
            gradients, [g.resolve_conj().resolve_neg().numpy() for g in expected], 1e-10
        )


def test_a_checkpoint_or_a_pullback_gives_the_same_bits():
    for seed in range(100):
        program = Program(seed)
        expected = ck.grad(program.ours)(program.inputs)
        assert_gradients(ck.grad(ck.checkpoint(program.ours))(program.inputs), expected, 0)
        _, pullback = ck.vjp(ck.checkpoint(ck.checkpoint(program.ours)), program.inputs)
        for _ in range(2):
            assert_gradients(pullback(1)[0], expected, 0)


@pytest.mark.parametrize("seed", range(12))
def test_on_a_device(device, seed):
    program = Program(seed)
    value, expected = ck.value_and_grad(program.ours)(program.inputs)
    # The second call is replayed.
    for _ in range(2):
        got, gradients = ck.value_and_grad(program.ours)(
            device.put_all(*program.inputs), device.put
        )
        assert device.get(got) == pytest.approx(value, 1e-11, 1e-11)
        assert_gradients(list(map(device.get, gradients)), expected, 1e-11)
