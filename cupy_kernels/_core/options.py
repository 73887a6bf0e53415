"""Options as users give them, turned into Python's own types."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from cupy_kernels._core.traced import Traced, has_gradient, refusal, value_of
from cupy_kernels._runtime import foreign, memory
from cupy_kernels._runtime.device import is_device_array
from cupy_kernels._types import name_of

IMMUTABLE = frozenset({bool, int, float, complex, str, type(None)})


def picker(names: Sequence[str]) -> Callable[[Mapping[str, Any]], tuple[Any, ...]]:
    """Like `itemgetter`, but it always gives a tuple."""
    if len(names) > 1:
        return itemgetter(*names)
    return (lambda arguments: (arguments[names[0]],)) if names else (lambda arguments: ())


def plain(function: str, option: Any) -> Any:
    """A deep copy, with numbers for NumPy's scalars and 0-d arrays, and lists for its other arrays.

    A dtype becomes its name. Reading a GPU array waits for the stream. What is none of these is
    left for a check to refuse.
    """
    kind = type(option)
    if kind in IMMUTABLE:
        return option
    if kind is tuple and IMMUTABLE.issuperset(map(type, option)):
        return option
    if isinstance(option, np.generic) or kind is np.ndarray:
        value = option.tolist()
        # No Python type holds a long double, so NumPy leaves it as it is.
        return float(value) if isinstance(value, np.floating) else value
    if isinstance(option, np.dtype) or (kind is type and issubclass(option, np.generic | float)):
        return name_of(np.dtype(option))
    if isinstance(option, (tuple, list)):
        items = [item if type(item) in IMMUTABLE else plain(function, item) for item in option]
        return items if isinstance(option, list) else tuple(items)
    if isinstance(option, Mapping):
        return {key: plain(function, value) for key, value in option.items()}
    if kind is Traced:
        if has_gradient(option):
            raise refusal(f"an option of {function}")
        return plain(function, value_of(option))
    if foreign.is_foreign(option):
        with foreign.borrowed(function, [option]) as (view,):
            return plain(function, view)
    if is_device_array(option) and not option.ndim:
        return memory.read_scalar(function, option)
    return option
