"""The arguments of a call on Dask arrays, checked at once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from cupy_kernels._core import functions, host
from cupy_kernels._core.arrays import placeholder
from cupy_kernels._core.functions import Function
from cupy_kernels._core.operator import Operator
from cupy_kernels._core.options import plain
from cupy_kernels._runtime.device import is_device_array
from cupy_kernels._types import Array


class LazyCall(NamedTuple):
    """`results` are placeholders for what the function returns. `meta` is an empty chunk."""

    function: Function
    operator: Operator
    arrays: dict[str, Any]
    options: dict[str, Any]
    results: Any
    meta: Array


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


def _common_meta(function: str, arrays: Mapping[str, Any]) -> Array:
    (first, meta), *others = [(name, a._meta) for name, a in arrays.items()] or [("", np.empty(0))]
    for name, other in others:
        if is_device_array(other) != is_device_array(meta):
            raise TypeError(
                f"{function}: {name} has chunks of {type(other).__module__}, "
                f"but {first} has chunks of {type(meta).__module__}"
            )
    return meta


def _on_host(option: Any) -> Any:
    """A seed array is read once, since a task that runs again must draw the same numbers."""
    if isinstance(option, dict):
        return {key: _on_host(value) for key, value in option.items()}
    if type(option) is tuple or type(option) is list:
        return type(option)(map(_on_host, option))
    if is_device_array(option):
        return option.get()
    return option.copy() if isinstance(option, np.ndarray) else option


def checked_call(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> LazyCall:
    if (function := functions.find(f)) is None:
        raise TypeError(f"apply: f must be a cupy_kernels operator or gradient, not {f!r}")
    name, declared, options = function.name, function.operator, function.bind(args, kwargs)
    if function.writes_in_place(options):
        raise ValueError(f"{name}: Dask may run a task twice, so nothing may be written in place")
    names = [*declared.inputs, *declared.results, *(f"d{result}" for result in declared.results)]
    # A number for dy stays an option.
    given = {
        n: options.pop(n)
        for n in names
        if options.get(n) is not None and not np.isscalar(options[n])
    }
    options = {
        n: _on_host(v) if n in declared.scalars else plain(name, v) for n, v in options.items()
    }
    lazy = {n: _as_dask(name, n, value) for n, value in given.items() if not host.is_literal(value)}
    stand_ins = {n: placeholder(array.shape, array.dtype) for n, array in lazy.items()}
    operator, results = functions.describe(function, options | given | stand_ins)
    if not given:
        raise TypeError(f"{name}: at least one argument must be an array")
    meta = _common_meta(name, lazy)
    for n in given.keys() - lazy.keys():
        # The check has given each list its dtype.
        checked = operator.call[n if n in operator.call.arrays else names[0]]
        lazy[n] = _as_dask(name, n, np.asarray(checked, like=meta))
    return LazyCall(function, operator, {n: lazy[n] for n in given}, options, results, meta)
