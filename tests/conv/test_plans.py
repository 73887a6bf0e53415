"""Each kernel and each way that its work is cut up, at sizes where it has several parts."""

import re

import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels._blocks import divisor
from cupy_kernels._ops.conv.cuda import passes, tilings
from cupy_kernels._runtime import recording
from cupy_kernels._runtime.device import Device
from tests.conv.oracle import (
    ALGOS,
    DTYPES,
    Axis,
    Layer,
    assert_product,
    check,
    check_transpose,
    random_array,
    square,
)
from tests.support.arrays import FLOATS
from tests.support.cards import CARDS, card_of
from tests.support.compare import assert_same

F32, F64, F16, BF16 = FLOATS
FIRST, LAST = "contiguous", "channels_last"


def run(device, layer, dtype, layout=FIRST, **options):
    random = np.random.default_rng(0)
    x, w, dy = layer.arrays(random, np.dtype(dtype), [layout] * 3)
    check(device, layer, x, w, dy, random_array(random, w.shape[:1], x.dtype), **options)


def kernels(launches):
    """Such as "pack implicit_gemm", for the launches of this family."""
    return " ".join(found[1] for name in launches if (found := re.match(r"conv_(\w+)", name)))


GEMM, PACKED = "implicit_gemm", "pack implicit_gemm"
DEPTHWISE = "depthwise depthwise depthwise_weights sum_parts"
CHOICES = {
    "C order": (Layer(square(4, 3), 16, 16), FIRST, f"{PACKED} {PACKED} {PACKED} sum_parts"),
    "channels-last": (Layer(square(4, 3), 16, 16), LAST, f"{GEMM} {PACKED} {GEMM}"),
    "1x1": (Layer(square(4, 1), 16, 16), FIRST, f"{GEMM} {PACKED} {GEMM}"),
    "odd": (Layer(square(3, 3), 11, 9), LAST, f"{PACKED} {PACKED} {PACKED} sum_parts"),
    "stem": (Layer(square(64, 7, 2), 3, 24), FIRST, f"{PACKED} depthwise {PACKED} sum_parts"),
    "patches": (Layer((Axis(16, 8, 8),) * 2, 3, 16), LAST, f"{GEMM} {PACKED} {GEMM} {GEMM}"),
    "batch 1": (Layer(square(2, 3), 512, 8, images=1), LAST, f"{GEMM} sum_parts {PACKED} {GEMM}"),
    "strided 1x1": (Layer(square(4, 1, 2), 16, 16), LAST, f"{GEMM} pack sum_parts {GEMM} {GEMM}"),
    "nine phases": (Layer(square(7, 3, 3), 8, 16), LAST, f"{GEMM} {PACKED} {GEMM} {GEMM} {GEMM}"),
    "depthwise": (Layer(square(40, 3), 1, 1, 3, images=9), FIRST, DEPTHWISE),
    "depthwise last": (Layer(square(9, 7), 1, 1, 72), LAST, DEPTHWISE),
    "depthwise 3-D": (Layer((Axis(5, 3, 2, 1, 1),) * 3, 1, 2, 3), LAST, DEPTHWISE),
    "wide window": (Layer(square(16, 17), 1, 1, 2), FIRST, DEPTHWISE),
    "small groups": (Layer(square(8, 3), 4, 4, 3), FIRST, DEPTHWISE),
    "small groups last": (Layer(square(8, 3, 2), 8, 4, 3), LAST, DEPTHWISE),
    "long filter": (
        Layer((Axis(1500, 300),), 1, 1),
        FIRST,
        "direct direct direct_weights sum_parts",
    ),
}


@pytest.mark.parametrize(("layer", "layout", "expected"), CHOICES.values(), ids=CHOICES)
def test_each_plan_that_auto_picks(device, launches, monkeypatch, layer, layout, expected):
    # So that the stem counts as large on a real card too.
    monkeypatch.setattr(passes, "LEAST_THIN_PIXELS", 16)
    run(device, layer, F16, layout)
    assert kernels(launches) == expected


TILES = [
    *((F16, tile) for tile in tilings.ONE_SUM),
    *((F32, tile) for tile in tilings.TWO_SUMS),
    (BF16, tilings.ONE_SUM[0]),
    (F64, tilings.TWO_SUMS[0]),
]


@pytest.mark.parametrize(("dtype", "tile"), TILES, ids=[f"{d} {t[0]}x{t[1]}" for d, t in TILES])
def test_each_plan_of_tiles(device, launches, monkeypatch, dtype, tile):
    """Two tiles each way, with more stages than the ring holds."""
    fallback = tile._replace(
        rows=64, cols=64, warp_rows=32, warp_cols=32, pace=1e9, weights_pace=1e9
    )
    monkeypatch.setattr(Device, "has_wgmma", False)
    monkeypatch.setattr(tilings, "ONE_SUM", [tile, fallback])
    monkeypatch.setattr(tilings, "TWO_SUMS", [tile, fallback])
    monkeypatch.setattr(tilings, "plan", tilings.plan.__wrapped__)
    layer = Layer((Axis(136, 7, 1, 3, 3),), 40, tile.cols + 8)
    run(device, layer, dtype, LAST if tile.rows % 64 else FIRST)
    first = next(name for name in launches if "Sm80Config" in name)
    assert re.search(rf"Sm80Config<\w+, [12], {tile.rows}, {tile.cols},", first)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_cards_without_tensor_cores(emulated, launches, dtype):
    with emulated.cupy.cuda.Device(1):
        run(emulated, Layer(square(6, 3, 2), 24, 10), dtype)
    products = [name for name in launches if "implicit_gemm" in name]
    assert len(products) == 3
    assert all(re.search(r"Sm80Config<\w+, 0,", name) for name in products)


@pytest.mark.parametrize("dtype", "dFD")
def test_wide_types_are_tiled(device, launches, dtype):
    run(device, Layer(square(4, 3), 12, 12), dtype)
    assert kernels(launches).count(GEMM) == 3


@pytest.mark.parametrize("algo", ALGOS[1:])
def test_an_algo_is_obeyed(device, launches, algo):
    run(device, Layer(square(4, 3), 1, 1, 2), F32, algo=algo)
    assert kernels(launches).count(algo) == 3


@pytest.mark.parametrize("name", ["C order", "nine phases", "depthwise last", "small groups"])
def test_indices_of_64_bits(device, launches, monkeypatch, name):
    monkeypatch.setattr(divisor, "MOST_SHORT_INDEX", 0)
    layer, layout, _ = CHOICES[name]
    run(device, layer, F16, layout)
    assert all("int64" in kernel for kernel in launches if kernel.startswith("conv_"))


@pytest.mark.parametrize("axis", [Axis(20, 7, 2, 3, 3), Axis(20, 7, 2), Axis(24, 11, 4, 2, 2)])
@pytest.mark.parametrize("layout", [FIRST, LAST])
def test_dw_of_a_stem_is_widened_and_folded(device, launches, axis, layout):
    layer = Layer((Axis(6, 3, 2, 1, 1), axis), 3, 24)
    x, w, dy = layer.arrays(np.random.default_rng(0), F16, [layout] * 3)
    # Only an added tap can reach the last cell.
    x[..., -1] = np.inf if axis.cells.max() < x.shape[-1] - 1 else 1
    dw = device.call(ck.conv_backward_weight, dy, x, w_shape=w.shape, **layer.options)
    assert_product(dw, layer.weights, x, dy)
    assert not launches[-1].startswith("conv_")


def test_phases_in_parts(device, launches):
    layer, random = Layer(square(4, 3, 2), 8, 1024, images=1), np.random.default_rng(0)
    dy, w, x = layer.arrays(random, F32)
    check_transpose(device, layer, dy, w, x, random_array(random, (8,), F32))
    assert kernels(launches).startswith(f"{PACKED} sum_parts")


@pytest.mark.parametrize("arch", CARDS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_plans_fit_shared_memory(arch, dtype):
    card = card_of(arch)
    for rows, cols, depth in (10**6, 512, 4608), (49, 3, 64), (576, 64, 10**6):
        for is_last in False, True:
            job = tilings.Job(
                ((rows, depth),), cols, 1, dtype, False, False, is_last, is_last, 99, False
            )
            plan = tilings.plan(job, card)
            assert tilings.shared_bytes(plan.tiling) <= card.shared_bytes
            assert tilings.shared_bytes(plan.tiling) * plan.occupancy(card) <= card.sm_shared_bytes
            assert arch != 90 or plan.occupancy(card) == plan.tile.blocks


def test_calls_with_many_phases_or_much_scratch_are_replayed(device, launches, monkeypatch):
    monkeypatch.setattr(recording, "MOST_BYTES", 0)
    layer = Layer((Axis(600, 300, 300),), 9, 9, images=1)
    x, w, dy = device.put_all(*layer.arrays(np.random.default_rng(0), F32))
    first = device.get(ck.conv_backward_input(dy, w, x.shape, stride=300))
    assert len(launches) > recording.MOST_STEPS
    launches.clear()
    assert_same(device.get(ck.conv_backward_input(dy, w, x.shape, stride=300)), first)
    assert launches == []
