"""A repeated call skips the checks and the planning, and must still be the same call."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given

import cupy_kernels as ck
from cupy_kernels._runtime import recording, replay
from tests.emulator.arrays import Allocation
from tests.psa.oracle import Case
from tests.psa.problems import cases, make_case
from tests.support.arrays import layouts


def plain_calls(backend, case):
    y = backend.call(ck.psa, case.x, case.attention, **case.options)
    return y, *backend.call(ck.psa_backward, case.dy, case.x, case.attention, **case.options)


def with_other_values(case):
    """The same strides and alignment, since `put` copies the whole buffer behind a view."""
    for array in (case.dy, case.x, case.attention):
        writable = array if array.flags.writeable else array.base
        np.negative(writable, out=writable)
    return Case(case.dy, case.x, case.attention, case.options)


@given(case=cases(layouts=layouts))
def test_any_call_repeated_on_other_arrays(device, case):
    case.check(*plain_calls(device, case))
    case = with_other_values(case)
    case.check(*plain_calls(device, case))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_usual_calls_are_replayed(device, launches, dtype, layout):
    case = make_case((2, 3, 4, 5), dtype, (layout,) * 3, mask_size=[3, 5])
    plain_calls(device, case)
    launches.clear()
    case = with_other_values(case)
    case.check(*plain_calls(device, case))
    assert not launches


def test_each_replay_returns_a_new_array(device):
    case = make_case((1, 2, 3, 4))
    x, attention = device.put_all(case.x, case.attention)
    results = [ck.psa(x, attention) for _ in range(3)]
    assert len({y.data.ptr for y in results}) == 3


def test_arguments_that_shared_memory_the_first_time(device):
    case = make_case((1, 6, 2, 3), compact=True)
    x = device.put(case.x)
    ck.psa(x, x, compact=True)
    case.check(device.call(ck.psa, case.x, case.attention, compact=True))


def test_out_is_replayed_only_while_it_stays_clear_of_the_inputs(device, launches):
    values = np.arange(4000, dtype=np.float32)
    for start, is_replayed in ((2000, False), (1000, True), (996, False), (4, False)):
        memory = device.put(values)
        out = memory[start : start + 1000]
        launches.clear()
        assert ck.activation(memory[:1000], "identity", alpha=2, out=out) is out
        assert device.get(out).tolist() == (2 * values[:1000]).tolist()
        assert bool(launches) != is_replayed


def test_in_place_calls_are_replayed_apart_from_others(device, launches):
    for _ in range(2):
        launches.clear()
        x, out = device.put_all(np.float32([-1, 2]), np.float32([10, 10]))
        same = x[:]
        assert ck.add_tensor(same, x) is same
        ck.add_tensor(out, x)
        assert (device.get(x).tolist(), device.get(out).tolist()) == ([-2, 4], [8, 14])
    assert not launches


def test_equal_options_of_another_type_are_still_checked(device):
    case = make_case((1, 2, 3, 4), mask_size=3)
    x, attention = device.put_all(case.x, case.attention)
    ck.psa(x, attention, (3, 3))
    with pytest.raises(TypeError, match="mask_size must be an int"):
        ck.psa(x, attention, (3.0, 3))
    two = np.float32(2)
    ck.psa(x, attention, 3, normalization_factor=two)
    case.options["normalization_factor"] = two.view(np.int32)
    case.check(device.get(ck.psa(x, attention, **case.options)))


def test_zeros_that_cupy_writes_are_not_lost(device):
    case = make_case((1, 0, 3, 4))
    for _ in range(2):
        assert not device.call(ck.psa_backward, case.dy, case.x, case.attention)[1].any()


def test_a_replay_goes_to_the_arrays_device(emulated):
    case = make_case((1, 2, 3, 4))
    with emulated.cupy.cuda.Device(1):
        x, attention = emulated.put_all(case.x, case.attention)
        ck.psa(x, attention)
    case.check(emulated.get(ck.psa(x, attention)))


def test_no_array_is_kept_alive(emulated):
    case = make_case((1, 2, 3, 4))
    arrays = emulated.put_all(case.x, case.attention)
    arrays += [ck.psa(*arrays), ck.psa(*arrays)]
    memory = [weakref.ref(array.data.mem) for array in arrays]
    del arrays
    gc.collect()
    assert [block() for block in memory] == [None] * 4


def test_limits(emulated, monkeypatch, launches):
    monkeypatch.setattr(replay, "MOST_REPLAYS", 3)
    monkeypatch.setattr(recording, "MOST_BYTES", 16)
    for width in [*range(1, 9), 8]:
        case = make_case((1, 1, 1, width))
        case.check(emulated.call(ck.psa, case.x, case.attention))
        assert len(replay._replays) <= 3
    assert len(launches) == 9


def test_the_least_recently_used_call_is_forgotten(emulated, monkeypatch, launches):
    monkeypatch.setattr(replay, "MOST_REPLAYS", 3)
    for size in 1, 2, 1, 3, 1, 4, 1, 5, 1, 2:
        assert (emulated.call(ck.relu, np.ones(size)) == 1).all()
    assert len(launches) == 6


def test_a_large_result_is_no_reason_not_to_replay(emulated, monkeypatch, launches):
    monkeypatch.setattr(recording, "MOST_BYTES", 100)
    for _ in range(2):
        assert (emulated.call(ck.softmax, np.zeros((100, 4))) == 0.25).all()
    assert len(launches) == 1


def test_nor_are_several(emulated, monkeypatch, launches):
    monkeypatch.setattr(recording, "MOST_BYTES", 1000)
    x, counts = emulated.put(np.ones((100, 4))), []
    for _ in range(2):
        ck.batch_norm_backward(x, x, training=True, residual=x)
        counts.append(len(launches))
    assert counts[0] == counts[1] > 0


def test_threads_share_the_caches_safely(device):
    def work(index):
        case = make_case((1, 3, 2, 3 + index % 4), random=np.random.default_rng(index))
        case.check(*plain_calls(device, case))

    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(work, range(64)))) == 64


def test_a_replay_keeps_the_layout_of_one_channel(emulated):
    x = emulated.put(np.ones((2, 4, 5, 1), np.float32)).transpose(0, 3, 1, 2)
    assert [ck.relu(x).strides for _ in range(2)] == [x.strides] * 2


def test_interleaved_arguments_are_replayed_only_at_the_same_distance(emulated, launches):
    host = np.random.default_rng(0).normal(size=(2, 5, 4, 8))
    array, counts = emulated.put(host), []
    for places in (0, 1, 2), (1, 2, 3), (0, 3, 1), (0, 3, 1):
        y = emulated.call(ck.attention, *(array[:, :, i] for i in places))
        np.testing.assert_allclose(y, ck.attention(*(host[:, :, i] for i in places)), atol=1e-14)
        counts.append(len(launches))
    assert counts == [1, 1, 2, 2]


def test_a_replay_frees_scratch_as_a_plain_call_does(emulated, monkeypatch):
    """Both gradients pack their operands, and need not hold them at the same time."""

    def allocate(size):
        living.add(block := Allocation(size))
        counts.append(len(living))
        return block

    random, living, counts = np.random.default_rng(0), weakref.WeakSet(), []
    x, w = random.normal(size=(2, 20, 9, 9)), random.normal(size=(20, 20, 3, 3))
    arrays = emulated.put_all(x, x, w)
    monkeypatch.setattr(recording, "LEAST_FREED_BYTES", 0)
    expected = [emulated.get(g) for g in ck.conv_backward(*arrays, padding=1)[:2]]
    monkeypatch.setattr(emulated.cupy.ndarray, "allocate", staticmethod(allocate))
    for got, exact in zip(ck.conv_backward(*arrays, padding=1), expected, strict=False):
        np.testing.assert_array_equal(emulated.get(got), exact)
    assert max(counts) < len(counts)
