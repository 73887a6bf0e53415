"""NumPy's functions whose results have no gradient. They are given the plain values."""

from functools import partial
from typing import Any

import numpy as np

from cupy_kernels._autodiff import operands
from cupy_kernels._core.traced import RULES, value_of

_OF_FIRST = "shape ndim size iscomplexobj isrealobj zeros_like ones_like empty_like argsort".split()


def _of_first(f: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    return f(value_of(a), *args, **kwargs)


def _position(f: Any, a: Any, axis: Any = None, *rest: None, **options: Any) -> Any:
    """CuPy passes on a dtype before `out`."""
    for out in rest[:2]:
        operands.refuse_out(f.__name__, out)
    keepdims = rest[2] if len(rest) > 2 else options.get("keepdims", False)
    return f(value_of(a), axis, keepdims=keepdims)


def _elementwise(f: Any, x: Any) -> Any:
    return f(value_of(x))


for _name in _OF_FIRST:
    RULES[getattr(np, _name)] = partial(_of_first, getattr(np, _name))
for _f in np.argmax, np.argmin:
    RULES[_f] = partial(_position, _f)
for _ufunc in np.isnan, np.isinf, np.isfinite:
    RULES[_ufunc] = partial(_elementwise, _ufunc)
