"""Whole steps on a GPU. tests/test_snippets.py has saving, and Dask's workers."""

import numpy as np
import pytest

import cupy_kernels as ck
from tests.support.arrays import BFLOAT16
from tests.support.compare import assert_same


def loss(params, x, labels, seed, running):
    y = ck.conv(x, params["w"], padding=1)
    y = ck.batch_norm(y, weight=params["scale"], training=True, activation="relu", **running)
    y = ck.checkpoint(lambda y: ck.dropout(np.tanh(y) * 0.5 + y, 0.2, seed=seed))(y)
    y = y.mean((2, 3)) + params["table"][labels].astype(y.dtype)
    y = y + np.fft.irfft(np.fft.rfft(y)).astype(y.dtype)
    return ck.cross_entropy(
        ck.linear(y, params["fc"]), labels, label_smoothing=0.1, dtype="float32"
    )


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16], ids=lambda t: np.dtype(t).name)
def test_a_hundred_replays_give_the_bits_of_a_hundred_plain_steps(gpu, dtype):
    def trained(is_captured):
        random = np.random.default_rng(0)
        shapes = {"w": (16, 3, 3, 3), "scale": (16,), "table": (5, 16), "fc": (5, 16)}
        params = {name: gpu.put(random.standard_normal(s, "f")) for name, s in shapes.items()}
        running = {name: gpu.cupy.ones(16, "f") for name in ("running_mean", "running_var")}
        x, labels = gpu.cupy.zeros((32, 3, 8, 8), dtype), gpu.cupy.zeros(32, int)
        state, seed, lr = ck.adam_state(params), gpu.cupy.zeros(1, "u8"), gpu.cupy.zeros((), "f")

        def step(lr):
            value, gradients = ck.value_and_grad(loss)(params, x, labels, seed, running)
            ck.adam_step(params, gradients, state, lr=lr, weight_decay=0.1, max_grad_norm=1)
            return value

        ck.precompile(step, lr)
        graph, losses = is_captured and ck.capture(step, lr), []
        for n in range(100):
            x[...] = gpu.put(random.standard_normal(x.shape).astype(dtype))
            labels[...], seed[...] = gpu.put(random.integers(5, size=32)), n
            lr[...] = rate = 0.05 * (1 - n / 100)
            losses.append((graph() if graph else step(rate)).item())
        assert (state["step"].item(), losses[-1] < losses[0] / 4) == (100, True)
        arrays = [*params.values(), *state["exp_avg_sq"].values(), *running.values()]
        return [np.array(losses), *map(gpu.get, arrays)]

    for replayed, plain in zip(trained(True), trained(False), strict=True):
        assert_same(replayed, plain)


def test_tensors_come_in_through_dlpack(torch, gpu):
    w, x = torch.ones(3, device="cuda"), torch.arange(3.0, device="cuda")
    gradient = ck.grad(lambda w: (w * x + ck.linear(x, w[None])).sum())(w)
    assert gradient.tolist() == [0, 4, 8]
    ck.adam_step(w, gradient, ck.adam_state(w), lr=0.5)
    assert w.tolist() == pytest.approx([1, 0.5, 0.5])
