"""Turning PSA's arguments into a validated problem."""

import numpy as np

from cupy_kernels._core import checks
from cupy_kernels._ops.psa.problem import MAX_COUNT, Window
from cupy_kernels._types import Array, DType, compute_dtype


def distributes(function: str, mode: object) -> bool:
    return checks.choice(function, "mode", mode, ("collect", "distribute")) == "distribute"


def window_of(function: str, attention: Array, mask_size: object, compact: bool) -> Window:
    checks.rank(function, "attention", attention, ("N", "cells", "H", "W"))
    _, cells, height, width = attention.shape
    if compact:
        if mask_size is not None:
            raise ValueError(f"{function}: compact=True takes no mask_size, but got {mask_size!r}")
        window = Window.compact(height, width)
    elif mask_size is not None:
        window = Window.centred(height, width, *checks.sizes(function, "mask_size", mask_size, 2))
    elif height and width:
        window = Window.centred(height, width, 2 * height - 1, 2 * width - 1)
    else:
        # An image without pixels has no default mask to hold the channels against.
        window = Window.centred(height, width, 1, cells)

    if cells != window.cells:
        size = window.mask_height, window.mask_width
        rule = f"compact=True on {size} pixels" if compact else f"mask_size {size}"
        raise ValueError(
            f"{function}: attention has {cells} channels, but {rule} needs {window.cells}"
        )
    if cells > MAX_COUNT or height * width > MAX_COUNT:
        raise ValueError(
            f"{function}: attention may have at most {MAX_COUNT} channels and as many pixels, "
            f"but has shape {attention.shape}"
        )
    return window


def check_features(function: str, x: Array, attention: Array) -> None:
    checks.rank(function, "x", x, ("N", "C", "H", "W"))
    images, channels, height, width = x.shape
    needed = images, attention.shape[1], height, width
    if attention.shape != needed:
        raise ValueError(
            f"{function}: attention has shape {attention.shape}, "
            f"but x of shape {x.shape} needs {needed}"
        )
    if channels > MAX_COUNT:
        raise ValueError(f"{function}: x may have at most {MAX_COUNT} channels, but has {channels}")


def normalization_of(function: str, value: object, window: Window, dtype: DType) -> float:
    if value is None:
        value = max(window.cells, 1)
    factor = checks.number(function, "normalization_factor", value)
    if factor == 1:
        return factor
    # Kernels multiply by the reciprocal, so both must be normal numbers.
    real = compute_dtype(dtype)
    smallest = float(np.finfo(real).smallest_normal)
    if not smallest <= abs(factor) <= 1 / smallest:
        raise ValueError(
            f"{function}: normalization_factor must be None or have a magnitude from "
            f"{smallest:.3g} to {1 / smallest:.3g}, not {value!r}"
        )
    return float(real.type(factor))
