"""The kernels of kernels_cu/psa/windowed/, whose comments say what each computes."""

from functools import lru_cache
from typing import Any, NamedTuple

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.tiles import TILE, Layout, form, scratch_bytes, tile_count
from cupy_kernels._ops.psa.cuda.kernels import AttentionStrides, Window
from cupy_kernels._ops.psa.cuda.windowed.plan import Axis, Cover, TileRange
from cupy_kernels._ops.psa.problem import Psa
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._runtime.kernel import Kernel, Launch
from cupy_kernels._types import FLOAT64, Array, DType

THREADS = 256
# The kernels wait on memory, so their registers are capped to fit this many blocks at once.
# Doubles fit half as many.
RESIDENT_BLOCKS = 4
# The fewest cells or channels of a pixel that are worth a warp of their own.
FEWEST_TERMS = 32
# The channels that one thread cuts out.
CHANNEL_GROUP = 32


class _Size(NamedTuple):
    blocks: int
    threads: int
    shared_bytes: int

    @classmethod
    def alone(cls, threads: int) -> "_Size":
        """For threads, or warps, that never meet."""
        return cls(ceil_div(threads, THREADS), THREADS, 0)

    @classmethod
    def reducing(cls, array: Array) -> "_Size":
        """For blocks that each reduce 32 pixels of `array` along its second axis."""
        images, terms, height, width = array.shape
        room = device_of(array).shared_bytes // scratch_bytes(array.dtype)
        warps = min(THREADS // TILE, ceil_div(terms, FEWEST_TERMS), room)
        blocks = images * tile_count(height * width)
        return cls(blocks, warps * TILE, warps * scratch_bytes(array.dtype))


def _launch(file: str, name: str, like: Array, size: _Size, **arguments: object) -> Launch:
    """T is the type of `like`. Arguments named as kThis is are the template's."""
    return _bind(device_of(like), file, name, like.dtype, size, tuple(arguments.items()))


@lru_cache(maxsize=1024)
def _bind(
    device: Device,
    file: str,
    name: str,
    dtype: DType,
    size: _Size,
    arguments: tuple[tuple[str, Any], ...],
) -> Launch:
    template = {key: value for key, value in arguments if not key.islower()}
    values = {key: value for key, value in arguments if key.islower()}
    blocks = RESIDENT_BLOCKS // (2 if dtype == FLOAT64 else 1)
    kernel = Kernel(f"psa/windowed/{file}", name, THREADS, blocks, T=dtype, **template)
    return kernel.bind(device, *size, **values)


def find_shares(problem: Psa, attention: Array, shares: Array) -> None:
    _launch(
        "shares.cu",
        "psa_shares",
        attention,
        _Size.reducing(attention),
        kDistribute=problem.distribute,
        strides=AttentionStrides.of(form(attention)),
        window=Window.of(problem),
        images=len(attention),
        scale=1 / problem.normalization,
    )(attention, shares)


def expand(
    problem: Psa,
    cover: Cover,
    tiles: TileRange,
    attention: Array,
    shares: Array | None,
    weights: Array,
    *,
    tiles_are_targets: bool,
) -> None:
    _launch(
        "weights.cu",
        "psa_patch_weights",
        attention,
        _Size.alone(tiles.length * cover.rows.patch * weights.shape[2]),
        kSoftmax=problem.softmax,
        kTilesOwn=tiles_are_targets != problem.distribute,
        kTilesAreTargets=tiles_are_targets,
        strides=AttentionStrides.of(form(attention)),
        window=Window.of(problem),
        cover=cover,
        tiles=tiles,
        depth=weights.shape[1],
        scale=1 / problem.normalization,
    )(attention, shares, weights)


def cut(cover: Cover, tiles: TileRange, features: Array, pieces: Array, *, patches: bool) -> None:
    channels = features.shape[1]
    _launch(
        "cut.cu",
        "psa_cut",
        features,
        _Size.alone(pieces.size // channels * ceil_div(channels, CHANNEL_GROUP)),
        kPatches=patches,
        cover=cover,
        tiles=tiles,
        channels=channels,
        group=CHANNEL_GROUP,
        pixels=pieces.size // (tiles.length * channels),
        slice=pieces.shape[-1],
    )(features, pieces)


def sum_margins(
    axis: Axis,
    matrices: Array,
    shares: Array | None,
    sums: Array,
    channels: int,
    *,
    weighs: bool,
    scale: float = 1.0,
) -> None:
    layout = Layout.of(form(matrices))
    _launch(
        "margins.cu",
        "psa_margins",
        matrices,
        _Size.alone(2 * layout.images * layout.cols),
        kSoftmax=weighs and shares is not None,
        kWeighs=weighs,
        layout=layout,
        axis=axis,
        channels=channels,
        scale=scale,
    )(matrices, shares, sums)


def assemble(
    cover: Cover,
    products: Array,
    margins: tuple[Array, Array],
    shares: Array | None,
    result: Array,
    *,
    weighs: bool,
    scale: float,
) -> None:
    tiles, channels, _ = products.shape
    _launch(
        "assemble.cu",
        "psa_assemble",
        result,
        _Size.alone(tiles * channels * TILE),
        kSoftmax=weighs and shares is not None,
        kWeighs=weighs,
        cover=cover,
        images=len(result),
        channels=channels,
        scale=scale,
    )(products, *margins, shares, result)


def find_deltas(problem: Psa, dy: Array, y: Array, deltas: Array) -> None:
    _launch(
        "deltas.cu",
        "psa_deltas",
        dy,
        _Size.reducing(dy),
        images=len(dy),
        channels=dy.shape[1],
        pixels=problem.window.pixels,
        scale=problem.normalization,
    )(dy, y, deltas)


def fold(
    problem: Psa,
    cover: Cover,
    tiles: TileRange,
    gradient: Array,
    attention: Array,
    shares: Array | None,
    deltas: Array | None,
    dattention: Array,
) -> None:
    _launch(
        "fold.cu",
        "psa_patch_fold",
        attention,
        _Size.alone(tiles.length * gradient.shape[1] * problem.window.mask_height),
        kSoftmax=problem.softmax,
        kDistribute=problem.distribute,
        strides=AttentionStrides.of(form(attention)),
        result_strides=AttentionStrides.of(form(dattention)),
        window=Window.of(problem),
        cover=cover,
        tiles=tiles,
        scale=1 / problem.normalization,
    )(gradient, attention, shares, deltas, dattention)
