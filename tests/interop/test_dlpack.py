import os
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import cupy_kernels as ck
from tests import emulator
from tests.interop.calls import WITH_OPTIONS, assert_results, converted, fresh, names


class Foreign:
    """A producer that offers nothing but DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack_device__(self):
        return 2, self._array.data.device_id

    def __dlpack__(self, **options):
        if isinstance(self._array, emulator.cupy.ndarray):
            return self._array[...]
        return self._array.__dlpack__(**options)


@pytest.mark.parametrize(("name", "arguments"), WITH_OPTIONS, ids=names(WITH_OPTIONS))
def test_every_function_takes_a_producers_arrays(device, name, arguments):
    function = getattr(ck, name)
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


def test_an_array_is_held_until_its_kernels_are_done(emulated, monkeypatch):
    event, views = SimpleNamespace(done=False), []
    monkeypatch.setattr(emulator.stream, "record", lambda: event)

    class Watched(Foreign):
        def __dlpack__(self):
            views.append(weakref.ref(view := super().__dlpack__()))
            return view

    for is_done, held in (False, 1), (False, 2), (True, 1):
        event.done = is_done
        ck.relu(Watched(emulated.put(np.ones(2))))
        assert sum(view() is not None for view in views) == held


@pytest.fixture
def torch(gpu):
    return pytest.importorskip("torch")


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


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays_are_read_but_never_written(gpu, dtype):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    x, own = jnp.arange(-2, 2, dtype=dtype) * 2, gpu.cupy.zeros(4, dtype)
    assert gpu.get(ck.relu(x, out=own)).tolist() == [0, 0, 0, 2]
    ck.relu(own, out=Foreign(own.copy()))
    with pytest.raises(ValueError, match="out must be writable"):
        ck.relu(own, out=x)
    with pytest.raises(ValueError, match="running_mean must be writable"):
        ck.batch_norm(jnp.ones((2, 4), dtype), training=True, running_mean=x, running_var=own)
    assert x.tolist() == [-4, -2, 0, 2]
