"""The worst error of each activation and its slope on the GPU, against float64."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import cupy_kernels as ck
from cupy_kernels._core.activations import MODES
from cupy_kernels._types import Array, DType

DTYPES = [np.dtype(t) for t in (np.float32, np.float16, ml_dtypes.bfloat16)]
# Every 17th float32 is tried: about 250 million, with all their low bits in play.
FLOAT32_STEP = 17


class Variant(NamedTuple):
    """A public activation, and the options that pick one of its formulas."""

    name: str
    options: dict[str, Any]

    def __str__(self) -> str:
        return " ".join([self.name, *(f"{key}={value}" for key, value in self.options.items())])

    def value(self, x: Array, **more: Any) -> Array:
        return getattr(ck, self.name)(x, **self.options, **more)

    def gradient(self, dy: Array, x: Array, **more: Any) -> Array:
        return getattr(ck, f"{self.name}_backward")(dy, x, **self.options, **more)

    def in_float32(self) -> "Variant":
        """The same, with the parameters that a float32 call really uses."""
        options = MODES[self.name].defaults | self.options
        rounded = {k: float(np.float32(v)) for k, v in options.items() if isinstance(v, float)}
        return Variant(self.name, options | rounded)


VARIANTS = [
    *(Variant(name, {}) for name in sorted(MODES) if name in ck.__all__ and name != "swish"),
    Variant("gelu", {"approximate": "tanh"}),
]


def limit(dtype: DType) -> float:
    """The most that `errors` may return."""
    return 1.5 if dtype.itemsize == 2 else 8


def errors(xp: Any, got: Array, exact: Array, scale: Array) -> Array:
    """Each element's error. NaN and infinity must match, or the error is infinite.

    The unit is eps * scale, where `scale` is |f| + |x f'|. For a half type it is the last place of
    the result, and only the error beyond float32's allowance counts.
    """
    info, real = (
        ml_dtypes.finfo(got.dtype),  # type: ignore[no-untyped-call]
        np.finfo(np.float64 if got.itemsize == 8 else np.float32),
    )
    rounded, is_half, got = (
        exact.astype(got.dtype).astype(float),
        got.itemsize == 2,
        got.astype(float),
    )
    error = xp.maximum(abs(got - exact) - 256 * float(real.smallest_normal), 0)
    unit = float(real.eps) * scale
    if is_half:
        error = xp.maximum(error - 8 * unit, 0)
        size = xp.maximum(abs(exact), float(info.smallest_normal))
        unit = xp.exp2(xp.floor(xp.log2(size))) * float(info.eps)
    is_same = (xp.isinf(got) & (got == rounded)) | (xp.isnan(got) & xp.isnan(exact)) | (error == 0)
    error = xp.where(is_same, 0, error / unit)
    return xp.where(xp.isnan(error), xp.inf, error)


def measure(xp: Any, variant: Variant, x: Array, got: tuple[Array, Array]) -> list[Array]:
    """The errors of the values and slopes in `got`, against the float64 function at `x`."""
    exact, x = variant.in_float32(), x.astype(float)
    ones, step = xp.ones_like(x), 2.0**-24
    value, slope = exact.value(x), exact.gradient(ones, x)
    # |x f''|, from the side that crosses no kink.
    changes = [abs(exact.gradient(ones, x * (1 + side)) - slope) / step for side in (step, -step)]
    scales = (
        abs(value) + xp.where(xp.isfinite(x), abs(x * slope), 0),
        abs(slope) + xp.minimum(*changes),
    )
    return [errors(xp, *three) for three in zip(got, (value, slope), scales, strict=True)]


def sweep(xp: Any, dtype: DType, step: int = FLOAT32_STEP) -> Iterator[Array]:
    """Every value of a half type, or every `step`th of float32. Subnormal float32s become 0."""
    if dtype.itemsize == 2:
        chunks: Any = [xp.arange(2**16).astype(np.uint16)]
    else:
        starts = range(0, 2**32, step * 2**26)
        chunks = (
            xp.arange(s, min(s + step * 2**26, 2**32), step).astype(np.uint32) for s in starts
        )
    for bits in chunks:
        if dtype != np.float16:
            exponent = 0xFF << (8 * dtype.itemsize - 9)
            bits[bits & exponent == 0] = 0
        yield bits.view(dtype)


def worst_errors(
    cupy: Any, variant: Variant, dtype: DType, step: int = FLOAT32_STEP
) -> list[float]:
    worst = [0.0, 0.0]
    for x in sweep(cupy, dtype, step):
        got = variant.value(x), variant.gradient(cupy.ones_like(x), x)
        pairs = zip(worst, measure(cupy, variant, x, got), strict=True)
        worst = [max(before, float(error.max())) for before, error in pairs]
    return worst


def row(cupy: Any, variant: Variant) -> dict[str, list[float]]:
    return {d.name: [round(e, 2) for e in worst_errors(cupy, variant, d)] for d in DTYPES}


def precompile(cupy: Any, variant: Variant) -> None:
    """A short sweep takes the same kernels, and little memory."""
    for dtype in DTYPES:
        worst_errors(cupy, variant, dtype, step=2**12)


def main() -> None:
    from cupy_kernels._runtime.device import SetupError, current_device

    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--save", type=Path, metavar="FILE", help="write the results as JSON")
    options = parser.parse_args()
    try:
        device = current_device()
    except SetupError as error:
        parser.error(str(error))
    rows = {}
    for variant in VARIANTS:
        rows[str(variant)] = row(device.cupy, variant)
        print(variant, rows[str(variant)], flush=True)
    if options.save:
        options.save.write_text(json.dumps({"gpu": device.name, "rows": rows}, indent=1) + "\n")


if __name__ == "__main__":
    main()
