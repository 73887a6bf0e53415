"""Turning the arguments of `resize` into a validated `Resize`."""

from fractions import Fraction
from math import floor, isfinite
from typing import Any

from cupy_kernels._core import checks
from cupy_kernels._core.window import MOST_CELLS, nonempty_spatial_shape
from cupy_kernels._ops.resize.problem import Filter, Resize, ResizeAxis
from cupy_kernels._types import Shape

FILTERS = (
    dict.fromkeys(["nearest", "nearest-exact"], Filter.NEAREST)
    | dict.fromkeys(["linear", "bilinear", "trilinear"], Filter.LINEAR)
    | dict.fromkeys(["cubic", "bicubic"], Filter.CUBIC)
)


def _as_fraction(factor: float) -> Fraction:
    """The simple fraction that rounds to it, so that 0.3 is 3 / 10, or else a very near one."""
    ratio = Fraction(factor)
    for bits in 10, 20, 30:
        # The smaller term is the one to limit.
        near = (
            ratio.limit_denominator(2**bits)
            if ratio >= 1
            else 1 / (1 / ratio).limit_denominator(2**bits)
        )
        if float(near) == factor:
            break
    return near


def _scaled(function: str, inputs: Shape, scale_factor: object) -> list[tuple[int, Fraction]]:
    items = checks.as_items(scale_factor, len(inputs))
    factors = [checks.number(function, "scale_factor", item) for item in items]
    is_valid = len(factors) == len(inputs) and all(isfinite(f) and f > 0 for f in factors)
    expected = f"scale_factor must be a positive number or {len(inputs)} of them"
    checks.require(function, is_valid, expected, scale_factor)
    outputs = [floor(min(n * f, 2 * MOST_CELLS)) for n, f in zip(inputs, factors, strict=True)]
    if 0 in outputs:
        raise ValueError(f"{function}: scale_factor {scale_factor!r} leaves no cell of {inputs}")
    return list(zip(outputs, map(_as_fraction, factors), strict=True))


def _axis(
    inputs: int, outputs: int, scale: Fraction, mode: str, aligns: bool, antialias: bool
) -> ResizeAxis:
    step, unit = scale.denominator, scale.numerator
    if mode == "nearest":
        return ResizeAxis(inputs, outputs, step, 0, unit, unit)
    if aligns and inputs > 1:
        step, unit = (inputs - 1, outputs - 1) if outputs > 1 else (0, 1)
        if not antialias:
            return ResizeAxis(inputs, outputs, max(step, 1), 0, unit, unit)
    # Centres lie at halves. PyTorch's antialiasing keeps them there, even with aligned corners.
    start = step if mode == "nearest-exact" else step - unit
    width = 2 * max(unit, step * antialias)
    return ResizeAxis(inputs, outputs, max(2 * step, 1), start, 2 * unit, width)


def checked(
    function: str,
    shape: Shape,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool,
    antialias: bool,
) -> Resize:
    filter = FILTERS[checks.choice(function, "mode", mode, tuple(FILTERS))]
    flags = {"align_corners": align_corners, "antialias": antialias}
    for name, value in flags.items():
        if checks.flag(function, name, value) and filter is Filter.NEAREST:
            raise ValueError(f"{function}: {name} must be False with mode {mode!r}")
    inputs = nonempty_spatial_shape(function, shape)
    # This may be an image without its batch axis, of which only the width would be resized.
    if len(inputs) == 1 and mode.startswith(("bi", "tri")):
        raise ValueError(
            f"{function}: x must have 4 axes (N, C, H, W) or 5 for mode {mode!r}, but has shape "
            f"{shape}: pass a size for each axis of one image, "
            f"or {filter.name.lower()!r} for signals"
        )
    if (size is None) == (scale_factor is None):
        given = "neither" if size is None else "both"
        raise ValueError(f"{function}: takes size or scale_factor, but got {given}")
    if size is None:
        targets = _scaled(function, inputs, scale_factor)
    else:
        outputs = checks.sizes(function, "size", size, len(inputs))
        targets = [(b, Fraction(b, a)) for a, b in zip(inputs, outputs, strict=True)]
    axes = []
    for cells, (count, scale) in zip(inputs, targets, strict=True):
        if cells * max(count, scale.numerator) > MOST_CELLS:
            raise ValueError(
                f"{function}: {cells} cells times {max(count, scale.numerator)} "
                f"must not exceed {MOST_CELLS}"
            )
        axes.append(_axis(cells, count, scale, mode, bool(align_corners), bool(antialias)))
    return Resize(tuple(axes), filter, bool(antialias))
