"""What may stand beside a traced array, and the dtype that they give together."""

from collections.abc import Sequence
from functools import lru_cache
from numbers import Number
from typing import Any

import numpy as np

from cupy_kernels._autodiff.compute import NUMBERS, converted, widened
from cupy_kernels._core import arrays, host, trees
from cupy_kernels._core.traced import Traced, in_place_refusal
from cupy_kernels._core.trees import Tree
from cupy_kernels._runtime import foreign, memory
from cupy_kernels._runtime.device import is_device_array
from cupy_kernels._types import COMPLEX_NAMES, FLOAT32, FLOAT_NAMES, Array, DType, name_of

_READY_OR_INT = NUMBERS | {Traced, int}


def is_float(value: Any) -> bool:
    """Whether this is a real or complex array that can have a gradient."""
    is_array = isinstance(value, np.ndarray | np.generic) or is_device_array(value)
    return is_array and name_of(value.dtype) in FLOAT_NAMES + COMPLEX_NAMES


def check_results(function: str, tree: Tree) -> None:
    """Any other kind of object could hold floats, whose gradients would be lost."""
    for leaf in trees.leaves(tree):
        is_array = isinstance(leaf, np.ndarray | np.generic) or is_device_array(leaf)
        is_discrete = is_array and leaf.dtype.kind in "biu"
        if not (is_discrete or is_float(leaf) or isinstance(leaf, Traced | Number | str)):
            raise TypeError(
                f"{function}: the result must be arrays or numbers, in dicts, lists or tuples, "
                f"but holds {getattr(leaf, 'dtype', type(leaf).__name__)}"
            )


def refuse_out(function: str, out: object) -> None:
    if out is not None:
        raise in_place_refusal(f"{function} with out=")


@lru_cache(maxsize=256, typed=True)
def promoted(*kinds: DType | type) -> DType:
    """NumPy's rule for float dtypes and the types of Python's numbers, with bfloat16 too."""
    dtypes = {kind for kind in kinds if isinstance(kind, np.dtype)}
    is_complex = any(kind is complex for kind in kinds)
    if len(dtypes) == 1 and not is_complex:
        return dtypes.pop()
    return np.result_type(FLOAT32, *map(widened, dtypes), *[1j] * is_complex)


# Typed, since float64 equals float.
@lru_cache(maxsize=256, typed=True)
def _promoted_if_ready(*kinds: Any) -> DType | None:
    """None unless all are the dtypes of traced arrays, or Python's float or complex."""
    is_ready = all(isinstance(kind, np.dtype) or kind in NUMBERS for kind in kinds)
    return promoted(*kinds) if is_ready else None


def beside(function: str, array: Array, like: Array) -> Array:
    """A host array where `like` is."""
    device = arrays.place_of(like)
    return array if device is None else memory.upload(function, device, array)


def as_dtype(x: Any, dtype: DType) -> Any:
    """Of a plain operand."""
    return x if type(x) in NUMBERS else converted(x, dtype)


def as_mask(condition: Any, like: Array) -> Array:
    """A bool array where `like` is."""
    condition = arrays.snapshot(condition) if foreign.is_foreign(condition) else condition
    if is_device_array(condition):
        return condition if condition.dtype == bool else arrays.converted(condition, np.dtype(bool))
    mask = host.as_array("where", "condition", condition).astype(bool, copy=False)
    return beside("where", mask, like) if host.is_literal(condition) or not mask.ndim else mask


def _plain(function: str, x: Any, like: Array) -> tuple[Any, DType | type]:
    """A Python float or complex, or an array. With its share in the result's dtype."""
    x = arrays.snapshot(x) if foreign.is_foreign(x) else x
    is_literal = host.is_literal(x)
    if not is_device_array(x):
        is_number = isinstance(x, np.generic | int) or is_literal or is_device_array(like)
        x = np.asarray(float(x)) if type(x) is int else host.as_array(function, "an operand", x)
        if is_number and not x.ndim and x.dtype.kind in "biufVc":
            number = complex(x) if x.dtype.kind == "c" else float(x)
            return number, type(number)
    if not (is_float(x) or x.dtype.kind in "biu"):
        raise TypeError(f"{function}: an operand must hold numbers, not {x.dtype}")
    if is_float(x) and not is_literal:
        return x, x.dtype
    # Lists, integers and bools take the dtype of the others.
    kind = complex if x.dtype.kind == "c" else float
    if x.dtype.kind != "b":
        real = np.finfo(widened(like.dtype)).dtype
        x = arrays.converted(x, promoted(real, kind))
    return beside(function, x, like) if is_literal else x, kind


def checked(function: str, operands: Sequence[Any]) -> tuple[Sequence[Any], DType]:
    """Traced arrays, plain ones and Python's floats or complex numbers, and their common dtype."""
    kinds: list[Any] = [x.value.dtype if type(x) is Traced else type(x) for x in operands]
    if (dtype := _promoted_if_ready(*kinds)) is not None:
        return operands, dtype
    if _READY_OR_INT.issuperset(map(type, operands)):
        return checked(function, [float(x) if type(x) is int else x for x in operands])
    traced = [x.value for x in operands if type(x) is Traced]
    like = max(traced, key=lambda value: value.itemsize // (1 + (value.dtype.kind == "c")))
    pairs = [(x, x.dtype) if type(x) is Traced else _plain(function, x, like) for x in operands]
    return [x for x, _ in pairs], promoted(*[kind for _, kind in pairs])
