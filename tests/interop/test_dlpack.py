import ctypes
import os
import threading
import time
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import cupy_kernels as ck
from tests.interop.calls import WITH_OPTIONS, assert_results, converted, fresh, names
from tests.support.calls import public


class Foreign:
    """A producer that offers nothing but DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


class ReadOnly(Foreign):
    def __dlpack__(self, **options):
        capsule, address_in = super().__dlpack__(**options), ctypes.pythonapi.PyCapsule_GetPointer
        address_in.argtypes, address_in.restype = (
            [ctypes.py_object, ctypes.c_char_p],
            ctypes.c_void_p,
        )
        ctypes.c_uint64.from_address(address_in(capsule, b"dltensor_versioned") + 24).value |= 1
        return capsule


def soon(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)
    return condition()


@pytest.mark.parametrize(("name", "arguments"), WITH_OPTIONS, ids=names(WITH_OPTIONS))
def test_every_function_takes_a_producers_arrays(device, name, arguments):
    function = public(name)
    got = function(**converted(lambda array: Foreign(device.put(array)), arguments))
    assert_results(got, function(**fresh(arguments)), device.get)


def test_out_seeds_and_pullbacks(device):
    x, out, seed = device.put_all(np.float32([-1, 2]), np.zeros(2, "f"), np.uint64([5]))
    for f, options in (ck.relu, {}), (ck.rrelu, {"training": True, "seed": Foreign(seed)}):
        expected = f(device.get(x), **options | ({"seed": 5} if options else {}))
        y, pullback = ck.vjp(f, Foreign(x), **options, out=Foreign(out))
        assert y.data.ptr == out.data.ptr
        np.testing.assert_allclose(device.get(y), expected, 1e-6)
        np.testing.assert_allclose(device.get(pullback(Foreign(x))), expected, 1e-6)
    assert ck.add_tensor(Foreign(out), Foreign(x), beta=0).data.ptr == out.data.ptr
    assert device.get(out).tolist() == [-1, 2]


def test_scalars(device):
    x, slope = device.put_all(np.float32([-1, 2]), np.array(0.5))
    assert device.get(ck.leaky_relu(x, Foreign(slope))).tolist() == [-0.5, 2]


def test_a_read_only_array_is_read_but_never_written(device):
    x, out, stats = device.put_all(np.float32([[-1], [2]]), np.zeros((2, 1), "f"), np.ones(1, "f"))
    # A writable one of the same form comes first, and is recorded.
    ck.relu(ReadOnly(x), out=Foreign(out))
    assert device.get(out).tolist() == [[0], [2]]
    running = {"running_mean": ReadOnly(stats), "running_var": device.put(np.ones(1, "f"))}
    for name, call in [
        ("out", lambda: ck.relu(ReadOnly(out), out=ReadOnly(x))),
        ("out", lambda: ck.vjp(ck.relu, out, out=ReadOnly(x))),
        ("dest", lambda: ck.add_tensor(ReadOnly(x), out)),
        ("running_mean", lambda: ck.batch_norm(x, training=True, **running)),
    ]:
        with pytest.raises(ValueError, match=f"{name} must be writable"):
            call()
    assert (device.get(x).tolist(), device.get(stats).tolist()) == ([[-1], [2]], [1])


def test_an_array_is_held_until_its_kernels_are_done_and_no_longer(emulated, monkeypatch):
    done = threading.Event()
    event = SimpleNamespace(synchronize=lambda: done.wait(20))
    monkeypatch.setattr(emulated.cupy.cuda, "Event", lambda **_: event)
    held = weakref.ref(array := np.ones(2))
    ck.relu(Foreign(array))
    del array
    time.sleep(0.05)
    assert held() is not None
    done.set()
    assert soon(lambda: held() is None)


def test_a_lazy_sign_or_conjugate(gpu, torch):
    z = torch.tensor([1 + 2j, 1 - 3j], device="cuda")
    assert gpu.get(ck.relu(z.conj().imag)).tolist() == [0, 3]
    assert gpu.get(ck.complex_pow(z.conj(), 1)).tolist() == [1 - 2j, 1 + 3j]
    with pytest.raises(ValueError, match="out must be writable"):
        ck.relu(z.real, out=z.conj().imag)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_torch_tensors_are_not_copied(gpu, torch, dtype):
    x = torch.arange(-6, 6, device="cuda").to(getattr(torch, dtype)).view(3, 4).T
    expected, y = x.relu(), ck.relu(x, out=x)
    assert isinstance(y, gpu.cupy.ndarray)
    assert (y.dtype.name, y.data.ptr) == (dtype, x.data_ptr())
    assert torch.equal(x, expected)
    with pytest.raises(TypeError, match=r"relu: a Tensor cannot be shared .*detach"):
        ck.relu(x.requires_grad_())
    with pytest.raises(TypeError, match=r"not Tensor \(DLPack is only for arrays on a GPU"):
        ck.relu(torch.ones(2))


def test_both_streams_wait_for_each_other(gpu, torch):
    x = torch.zeros(2**20, device="cuda")
    ck.relu(x.fill_(0))
    torch.cuda.synchronize()
    theirs, ours = torch.cuda.Stream(), gpu.cupy.cuda.Stream(non_blocking=True)
    with torch.cuda.stream(theirs), ours:
        torch.cuda._sleep(5 * 10**8)
        first = ck.relu(x.fill_(1))
        with torch.cuda.stream(torch.cuda.ExternalStream(ours.ptr)):
            torch.cuda._sleep(5 * 10**8)
        second = ck.relu(x)
        x.fill_(2)
        assert (first == 1).all() & (second == 1).all()


@pytest.fixture
def jnp(gpu):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax.numpy")


def test_the_last_jax_array_is_let_go(gpu, jnp):
    x = jnp.ones(2**24).block_until_ready()
    (device,) = x.devices()
    others = device.memory_stats()["bytes_in_use"] - x.nbytes
    ck.relu(x)
    gpu.cupy.cuda.Device().synchronize()
    del x
    assert soon(lambda: device.memory_stats()["bytes_in_use"] <= others)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays_are_read_but_never_written(gpu, jnp, dtype):
    x, own = jnp.arange(-2, 2, dtype=dtype) * 2, gpu.cupy.zeros(4, dtype)
    assert gpu.get(ck.relu(x, out=own)).tolist() == [0, 0, 0, 2]
    ck.relu(own, out=Foreign(own.copy()))
    with pytest.raises(ValueError, match="out must be writable"):
        ck.relu(own, out=x)
    with pytest.raises(ValueError, match="running_mean must be writable"):
        ck.batch_norm(jnp.ones((2, 4), dtype), training=True, running_mean=x, running_var=own)
    assert x.tolist() == [-4, -2, 0, 2]
