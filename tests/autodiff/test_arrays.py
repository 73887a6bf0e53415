"""Linear functions of a traced array give NumPy's values and their exact adjoints."""

import numpy as np
import pytest

import cupy_kernels as ck

I2 = np.array([[1, -1], [0, 0]])
LINEAR = (
    """
x.T; x.mT; x.reshape(4, -1); x.reshape((6, 4), order="F"); x.T.reshape(-1); x.flatten(); x.copy()
x.transpose(); x.transpose(1, 0, 2); np.transpose(x, [-1, 0, 1]); x[:1].squeeze(0); +x
np.expand_dims(x, (0, -1)); np.moveaxis(x, (0, 1), (-1, 0)); np.flip(x); np.flip(x, (0, 2))
np.roll(x, 5); np.roll(x, (1, -6, 1), (0, 2, 2)); np.broadcast_to(x[:, :1], (2, 2, 5, 4))
x[1]; x[1, 2, 3]; x[..., ::-2]; x[None, -1, ..., None]; x[np.int64(1), np.array(1) :]; x[()]; x[5:]
x[[1, 1, 0]]; x[:, I2]; x[..., I2]; x[0, :, I2]; x[:, 0, I2]; x[None, I2, 1:]; x[I2, ..., 0]; x[[]]
x[np.array(1)]
x[range(2)]; x[:, [2], None, 1]; np.take(x, I2); x.take([3], axis=-1); np.take(x, 1, 1)
np.stack(list(x), -1); np.stack(x); np.concatenate(x, 1); np.concatenate((x, x[0]), None)
np.concatenate([x, put(np.zeros((2, 1, 4)))], -2); np.stack([x[0, 0, 0], 0])
np.split(x, 2, -1)[1]; np.concatenate(np.split(x, [1, 3, 9], 2)[::-1], 2); x[0] + x[:, 1:2].sum(0)
x[:, :2] + x[:, 1:]; x[:, :, ::2] - x[:, :, 1::2]; x + x[:1]; x.imag + x.real; x.conj()
np.pad(x, 1); np.pad(x, (2, 5), "reflect"); np.pad(x, [(0, 0), (1, 0), (0, 6)], mode="wrap")
np.pad(x, 1, "edge"); np.pad(x, [[1], [0], [2]], "symmetric"); x @ put(I2.repeat(2, 0))
x.sum(); x.mean((0, -1)); np.sum(x, 1, None, None, True); x.sum(()); put(I2) @ x[:, 0]
np.fft.fft(x); np.fft.ifft(x, 5, 1, "ortho"); np.fft.fft2(x, (2, 6)); np.fft.ifftn(x)
np.fft.rfft(x); np.fft.rfft(x, axis=1); np.fft.rfft2(x, norm="forward")
np.fft.rfftn(x, (3, 1), (2, 0)); np.where(put(I2[:, :1, None]), x, 0)
np.fft.irfft(x * (1 + 2j)); np.fft.irfft2(x * 1j + x, (3, 5))
np.fft.irfftn(x * (2 - 1j), axes=(2, 0))
""".strip()
    .replace("\n", "; ")
    .split("; ")
)


@pytest.mark.parametrize("expression", LINEAR)
def test_linear_functions(backend, expression):
    random = np.random.default_rng(0)
    x = random.normal(size=(2, 3, 4))

    def f(x, put=np.asarray):
        return eval(expression, {"np": np, "x": x, "I2": I2, "put": put})

    y, pullback = ck.vjp(f, backend.put(x), put=backend.put)
    np.testing.assert_allclose(backend.get(y), f(x), 0, 1e-13, strict=True)
    dy = np.asarray(
        random.normal(size=y.shape)
        + (1j * random.normal(size=y.shape) if y.dtype.kind == "c" else 0)
    )
    columns = [np.vdot(f(unit.reshape(x.shape)), dy).real for unit in np.eye(x.size)]
    np.testing.assert_allclose(backend.get(*pullback(backend.put(dy))).ravel(), columns, 0, 1e-13)


@pytest.mark.parametrize(
    "expression",
    """x.reshape(5); x.transpose(0); x.squeeze(0); x[2]; x[0, 0, 0]; x[..., ...]; x[[2]]; x.sum(2)
    np.concatenate([x, x[0]]); np.stack([x, x.T]); np.split(x, 2, 1); np.broadcast_to(x, (3, 3))
    x + x.T; x[:0].max(); np.pad(x, -1); np.fft.fft(x, 0); x @ x; np.flip(x, 2); x[0.5]
    """.strip()
    .replace("\n    ", "; ")
    .split("; "),
)
def test_what_numpy_refuses_is_refused(backend, expression):
    with pytest.raises((ValueError, IndexError)) as theirs:
        eval(expression, {"np": np, "x": np.ones((2, 3))})
    with pytest.raises(TypeError if "0.5" in expression else theirs.type):
        ck.vjp(lambda x: eval(expression, {"np": np, "x": x}), backend.put(np.ones((2, 3))))


def test_rows_are_written_straight_into_the_gradient(device, launches):
    x = device.put(np.ones((50, 8), "e"))
    rows, pullback = ck.vjp(list, x)
    launches.clear()
    (dx,) = pullback(rows)
    assert (device.get(dx) == 1).all()
    assert not any("arithmetic" in name for name in launches)
