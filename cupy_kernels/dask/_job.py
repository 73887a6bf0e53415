"""One call on Dask arrays, checked and with its results' shapes and dtypes known."""

import inspect
import secrets
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from cupy_kernels._blocks.activations.problem import Draws
from cupy_kernels._core import checks, host, scalars
from cupy_kernels._core.activations import may_draw_a_seed
from cupy_kernels._core.call import placeholder
from cupy_kernels._core.operator import dry_run
from cupy_kernels._core.window import BatchAxis
from cupy_kernels._ops.batch_norm.api import RUNNING
from cupy_kernels._runtime.device import is_device_array
from cupy_kernels._types import Array

_ARRAYS = {
    *"x y z dy w bias weight attention param expanded_grad logits".split(),
    *"labels rank_offset page_view rank".split(),
    *RUNNING,
}
_MODES = ("mode", "activation")
_SIZES = ("window", "output_size", "size")


class Job(NamedTuple):
    """`results` is what `f` returns, with placeholders for the arrays. `meta` is an empty chunk."""

    f: Callable[..., Any]
    arrays: dict[str, Any]
    options: dict[str, Any]
    results: Any
    meta: Array

    @property
    def operator(self) -> str:
        return self.f.__name__.partition("_backward")[0]

    @property
    def is_backward(self) -> bool:
        return "_backward" in self.f.__name__

    @property
    def lacks_batch(self) -> bool:
        """Whether the images of a convolution, a pooling or a resizing are (C, spatial...)."""
        x: Any = self.arrays.get("x", self.arrays.get("dy"))
        w_shape = self.arrays["w"].shape if "w" in self.arrays else self.options.get("w_shape")
        if w_shape is not None:
            return BatchAxis.beside_kernel(x.shape, w_shape).is_missing
        sizes = (self.options[name] for name in _SIZES if name in self.options)
        return any(BatchAxis.beside_sizes(x.shape, size).is_missing for size in sizes)

    @property
    def draws(self) -> bool:
        return any(settings.get("training") for settings in _seeded(self.options))

    def options_from(self, first: int) -> dict[str, Any]:
        """For a chunk whose first element has this C-order index in the result."""
        return _with_seeds(self.options, lambda seed: Draws(seed, first))


def _seeded(options: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The sets of parameters that take a seed."""
    modes = (options.get(name) for name in _MODES)
    found = [mode[1] for mode in modes if may_draw_a_seed(mode)]  # type: ignore[index]
    return [options, *found] if "seed" in options else found


def _with_seeds(options: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    result = dict(options)
    if "seed" in options:
        result["seed"] = change(options["seed"])
    for name in _MODES:
        mode: Any = options.get(name)
        if may_draw_a_seed(mode) and len(mode) == 2 and isinstance(mode[1], Mapping):
            result[name] = mode[0], {**mode[1], "seed": change(mode[1].get("seed"))}
    return result


def _fixed_seed(seed: Any) -> Any:
    """A task that is run again must draw the same numbers."""
    return secrets.randbits(64) if seed is None else np.asarray(seed).item()


def _bound(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    name, package = getattr(f, "__name__", ""), sys.modules["cupy_kernels"]
    if name in ("vjp", "capture") or name not in package.__all__ or getattr(package, name) is not f:
        raise TypeError(f"apply: f must be a cupy_kernels operator or gradient, not {f!r}")
    if name == "add_tensor" or kwargs.get("out") is not None:
        raise ValueError(
            f"{name}: Dask may run a task twice, so neither add_tensor nor out= may write in place"
        )
    return checks.bound(name, inspect.signature(f), args, kwargs)


def _as_dask(function: str, name: str, value: Any) -> Any:
    if isinstance(value, da.Array):
        if any(map(np.isnan, value.shape)):
            raise ValueError(
                f"{function}: {name} has chunks of unknown size: compute_chunk_sizes()"
            )
        return value
    if not (is_device_array(value) or isinstance(value, np.ndarray)):
        raise TypeError(
            f"{function}: {name} must be a Dask, CuPy or NumPy array, not {type(value).__name__}"
        )
    whole = value if is_device_array(value) else host.as_array(function, name, value)
    return da.from_array(whole, chunks=-1, asarray=False, name=False)


def _with_lists_adopted(function: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Lists take the kind of chunks and the float type of the arrays beside them."""
    arrays = {n: _as_dask(function, n, v) for n, v in values.items() if not host.is_literal(v)}
    dtypes = [array.dtype for array in arrays.values() if array.dtype.kind in "fVc"]
    meta = next((array._meta for array in arrays.values()), None)
    for name in values.keys() - arrays.keys():
        whole = host.as_array(function, name, values[name])
        if dtypes and whole.dtype.kind in ("f", dtypes[0].kind):
            whole = whole.astype(dtypes[0])
        arrays[name] = _as_dask(function, name, np.asarray(whole, like=meta))
    return {name: arrays[name] for name in values}


def _common_meta(function: str, arrays: Mapping[str, Any]) -> Array:
    (first, meta), *others = ((name, array._meta) for name, array in arrays.items())
    for name, other in others:
        if is_device_array(other) != is_device_array(meta):
            raise TypeError(
                f"{function}: {name} has chunks of {type(other).__module__}, "
                f"but {first} has chunks of {type(meta).__module__}"
            )
    return meta


def checked_job(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Job:
    options = _bound(f, args, kwargs)
    function = f.__name__
    # A number for dy stays an option.
    names = [
        n for n in options if n in _ARRAYS and not (options[n] is None or np.isscalar(options[n]))
    ]
    arrays = _with_lists_adopted(function, {name: options.pop(name) for name in names})
    options = scalars.snapshot(function, options)
    options = _with_seeds(options, lambda seed: seed.get() if is_device_array(seed) else seed)
    stand_ins = {
        name: (np.zeros if name in RUNNING else placeholder)(array.shape, array.dtype)
        for name, array in arrays.items()
    }
    with dry_run():
        results = f(**stand_ins, **options)
    if not arrays:
        raise TypeError(f"{function}: at least one argument must be an array")
    return Job(
        f, arrays, _with_seeds(options, _fixed_seed), results, _common_meta(function, arrays)
    )
