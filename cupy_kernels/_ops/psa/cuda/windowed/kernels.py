"""The kernels of kernels_cu/psa/windowed/, whose comments say what each computes."""

from functools import lru_cache
from typing import Any, NamedTuple

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.warp_tile import (
    WARP_TILE,
    MatrixBatch,
    scratch_bytes,
    spec_of,
    tile_count,
)
from cupy_kernels._ops.psa.cuda.kernels import AttentionStrides, MaskGeometry
from cupy_kernels._ops.psa.cuda.windowed.plan import HaloAxis, HaloTiling, TileRange
from cupy_kernels._ops.psa.problem import Psa
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._runtime.launch import Launch
from cupy_kernels._types import FLOAT64, Array, DType

THREADS = 256
# The kernels are latency-bound, so their launch bounds ask for this occupancy, or half for doubles.
BLOCKS_PER_SM = 4
# The fewest cells or channels of a pixel that are worth a warp of their own.
MIN_TERMS_PER_WARP = 32
# The channels that one thread packs.
CHANNEL_GROUP = 32


class _LaunchShape(NamedTuple):
    blocks: int
    threads: int
    shared_bytes: int

    @classmethod
    def independent(cls, threads: int) -> "_LaunchShape":
        """For threads, or warps, that never synchronise."""
        return cls(ceil_div(threads, THREADS), THREADS, 0)

    @classmethod
    def reducing(cls, array: Array) -> "_LaunchShape":
        """For blocks that each reduce 32 pixels of `array` along its second axis."""
        images, terms, height, width = array.shape
        room = device_of(array).shared_bytes // scratch_bytes(array.dtype)
        warps = min(THREADS // WARP_TILE, ceil_div(terms, MIN_TERMS_PER_WARP), room)
        blocks = images * tile_count(height * width)
        return cls(blocks, warps * WARP_TILE, warps * scratch_bytes(array.dtype))


def _launch(file: str, name: str, like: Array, size: _LaunchShape, **arguments: object) -> Launch:
    """T is the dtype of `like`. Arguments named in the style kName are template arguments."""
    return _bind(device_of(like), file, name, like.dtype, size, tuple(arguments.items()))


@lru_cache(maxsize=1024)
def _bind(
    device: Device,
    file: str,
    name: str,
    dtype: DType,
    size: _LaunchShape,
    arguments: tuple[tuple[str, Any], ...],
) -> Launch:
    template = {key: value for key, value in arguments if not key.islower()}
    values = {key: value for key, value in arguments if key.islower()}
    blocks = BLOCKS_PER_SM // (2 if dtype == FLOAT64 else 1)
    kernel = Kernel(f"psa/windowed/{file}", name, THREADS, blocks, T=dtype, **template)
    return kernel.bind(device, *size, **values)


def find_softmax_stats(problem: Psa, attention: Array, stats: Array) -> None:
    _launch(
        "softmax_stats.cu",
        "psa_softmax_stats",
        attention,
        _LaunchShape.reducing(attention),
        kDistribute=problem.distribute,
        strides=AttentionStrides.of(spec_of(attention)),
        window=MaskGeometry.of(problem),
        images=len(attention),
        scale=1 / problem.normalization,
    )(attention, stats)


def expand(
    problem: Psa,
    tiling: HaloTiling,
    tiles: TileRange,
    attention: Array,
    stats: Array | None,
    weights: Array,
    *,
    tiles_are_targets: bool,
) -> None:
    _launch(
        "weights.cu",
        "psa_patch_weights",
        attention,
        _LaunchShape.independent(tiles.length * tiling.rows.patch * weights.shape[2]),
        kSoftmax=problem.softmax,
        kTilesOwn=tiles_are_targets != problem.distribute,
        kTilesAreTargets=tiles_are_targets,
        strides=AttentionStrides.of(spec_of(attention)),
        window=MaskGeometry.of(problem),
        tiling=tiling,
        tiles=tiles,
        padded_k=weights.shape[1],
        scale=1 / problem.normalization,
    )(attention, stats, weights)


def pack(
    tiling: HaloTiling, tiles: TileRange, features: Array, packed: Array, *, patches: bool
) -> None:
    channels = features.shape[1]
    _launch(
        "pack.cu",
        "psa_pack",
        features,
        _LaunchShape.independent(packed.size // channels * ceil_div(channels, CHANNEL_GROUP)),
        kPatches=patches,
        tiling=tiling,
        tiles=tiles,
        channels=channels,
        group=CHANNEL_GROUP,
        pixels=packed.size // (tiles.length * channels),
        slice=packed.shape[-1],
    )(features, packed)


def sum_margins(
    axis: HaloAxis,
    matrices: Array,
    stats: Array | None,
    sums: Array,
    channels: int,
    *,
    weighted: bool,
    scale: float = 1.0,
) -> None:
    layout = MatrixBatch.of(spec_of(matrices))
    _launch(
        "margins.cu",
        "psa_margins",
        matrices,
        _LaunchShape.independent(2 * layout.images * layout.cols),
        kSoftmax=weighted and stats is not None,
        kWeighted=weighted,
        layout=layout,
        axis=axis,
        channels=channels,
        scale=scale,
    )(matrices, stats, sums)


def assemble(
    tiling: HaloTiling,
    products: Array,
    margins: tuple[Array, Array],
    stats: Array | None,
    result: Array,
    *,
    weighted: bool,
    scale: float,
) -> None:
    tiles, channels, _ = products.shape
    _launch(
        "assemble.cu",
        "psa_assemble",
        result,
        _LaunchShape.independent(tiles * channels * WARP_TILE),
        kSoftmax=weighted and stats is not None,
        kWeighted=weighted,
        tiling=tiling,
        images=len(result),
        channels=channels,
        scale=scale,
    )(products, *margins, stats, result)


def find_deltas(problem: Psa, dy: Array, y: Array, deltas: Array) -> None:
    _launch(
        "deltas.cu",
        "psa_deltas",
        dy,
        _LaunchShape.reducing(dy),
        images=len(dy),
        channels=dy.shape[1],
        pixels=problem.window.pixels,
        scale=problem.normalization,
    )(dy, y, deltas)


def fold(
    problem: Psa,
    tiling: HaloTiling,
    tiles: TileRange,
    gradient: Array,
    attention: Array,
    stats: Array | None,
    deltas: Array | None,
    dattention: Array,
) -> None:
    _launch(
        "fold.cu",
        "psa_patch_fold",
        attention,
        _LaunchShape.independent(tiles.length * gradient.shape[1] * problem.window.mask_height),
        kSoftmax=problem.softmax,
        kDistribute=problem.distribute,
        strides=AttentionStrides.of(spec_of(attention)),
        result_strides=AttentionStrides.of(spec_of(dattention)),
        window=MaskGeometry.of(problem),
        tiling=tiling,
        tiles=tiles,
        scale=1 / problem.normalization,
    )(gradient, attention, stats, deltas, dattention)
