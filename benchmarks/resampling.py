"""`grid_sample`, `resize` and `pad` against PyTorch's."""

from collections.abc import Iterator
from functools import partial
from math import cos, prod, sin

import torch

import cupy_kernels as ck
from benchmarks.case import Case, Tensor
from benchmarks.memory import floors, normal_input, title
from benchmarks.timing import Work
from cupy_kernels._types import Array, Shape

F = torch.nn.functional
PRECISIONS = "float32", "bfloat16"
IMAGES, VOLUMES = (16, 64, 128, 128), (2, 4, 128, 128, 128)
# In radians, and in the grid's units, of which an image has two.
TURN, NOISE = 0.1, 0.01
PADDED, WIDTH = (32, 64, 256, 256), 3


def _floors(outputs: int, x: Array, *grid: Array) -> dict[str, Work]:
    traffic = x.nbytes + outputs * x.itemsize + sum(array.nbytes for array in grid)
    # A grid's gradient needs x and the grid again.
    return floors(traffic, traffic + sum(x.nbytes + array.nbytes for array in grid))


def _warp(shape: Shape) -> list[Tensor]:
    """x, and the identity grid, slightly turned, plus noise."""
    rank = len(shape) - 2
    theta = torch.eye(rank, rank + 1, device="cuda")
    theta[:2, :2] = torch.tensor([[cos(TURN), -sin(TURN)], [sin(TURN), cos(TURN)]])
    grid = F.affine_grid(theta.expand(shape[0], -1, -1), shape, align_corners=False)
    return [*normal_input(shape), grid + NOISE * torch.randn_like(grid)]


def _grid_sample(shape: Shape) -> Case:
    return Case(
        f"grid_sample {title(shape)}",
        "float32",
        ck.grid_sample,
        {},
        partial(_warp, shape),
        partial(F.grid_sample, align_corners=False),
        partial(_floors, prod(shape)),
    )


def _resize(
    precision: str, shape: Shape, size: int, mode: str, antialias: bool = False, extra: bool = False
) -> Case:
    options = {"size": size, "mode": mode, "antialias": antialias}
    return Case(
        f"{mode}{', antialiased,' * antialias} to {size} from {title(shape)}",
        precision,
        ck.resize,
        options,
        partial(normal_input, shape),
        partial(F.interpolate, **options),
        partial(_floors, prod(shape[:2]) * size ** (len(shape) - 2)),
        is_extra=extra,
    )


def _pad(precision: str) -> Case:
    return Case(
        f"pad reflect {WIDTH} {title(PADDED)}",
        precision,
        ck.pad,
        {"padding": WIDTH, "mode": "reflect"},
        partial(normal_input, PADDED),
        lambda x: F.pad(x, (WIDTH,) * 4, "reflect"),
        partial(_floors, prod(PADDED[:2]) * prod(n + 2 * WIDTH for n in PADDED[2:])),
    )


def cases() -> Iterator[Case]:
    yield from map(_grid_sample, (IMAGES, VOLUMES))
    yield _resize("float32", (32, 3, 1024, 1024), 224, "bicubic", antialias=True)
    for precision in PRECISIONS:
        yield _resize(precision, (2, 64, 64, 64, 64), 128, "trilinear")
        yield _resize(precision, (32, 32, 128, 128), 256, "bicubic")
        yield _pad(precision)
    yield _resize("float32", (1, 3, 4096, 4096), 64, "bilinear", extra=True)
