"""AdamW (Kingma and Ba, 2015; Loshchilov and Hutter, 2019), on nested arrays."""

from collections.abc import Sequence
from math import inf
from typing import Any, SupportsFloat

import numpy as np

from cupy_kernels._core import arrays, checks, trees
from cupy_kernels._core.options import plain
from cupy_kernels._core.scalars import ScalarChecks
from cupy_kernels._core.trees import Tree
from cupy_kernels._ops.adam import cuda, reference
from cupy_kernels._ops.adam.checks import check_param, check_step, checked_work, moment_dtype
from cupy_kernels._ops.adam.problem import AdamOptions
from cupy_kernels._runtime import foreign
from cupy_kernels._runtime.device import Device
from cupy_kernels._types import FLOAT32, FLOAT64, INT64, Array, DType, Shape

_MOMENTS = "exp_avg", "exp_avg_sq"


def _zeros(device: Device | None, shape: Shape, dtype: DType, like: Array | None = None) -> Array:
    def zeros() -> Array:
        arrays.fill(array := arrays.empty(device, shape, dtype, like), 0)
        return array

    return arrays.run_on(device, zeros)


def _params(function: str, params: Tree) -> list[Any]:
    if not (leaves := trees.leaves(params)):
        raise ValueError(f"{function}: params must hold an array, but is {params!r}")
    return leaves


def adam_state(params: Tree) -> dict[str, Any]:
    """The state that `adam_step` starts from.

    Parameters
    ----------
    params : array, or nested dicts, lists and tuples of arrays

    Returns
    -------
    state : dict
        "step" is an int64 array without axes. "exp_avg" and "exp_avg_sq" are zeros with the
        structure and layouts of `params`, in float32 at least.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> ck.adam_state([np.ones(2, np.float16)])["exp_avg"]
    [array([0., 0.], dtype=float32)]
    """
    with foreign.borrowed("adam_state", _params("adam_state", params)) as leaves:
        for path, leaf in zip(trees.paths(params), leaves, strict=True):
            check_param(f"adam_state: params{path}", leaf, leaves[0])
        device = arrays.place_of(leaves[0])
        state = {"step": _zeros(device, (), INT64)}
        for name in _MOMENTS:
            zeros = (_zeros(device, p.shape, moment_dtype(p.dtype), p) for p in leaves)
            state[name] = trees.rebuilt(params, zeros)
    return state


def _options(
    norm: Array, lr: Any, betas: Any, eps: Any, weight_decay: Any, max_grad_norm: Any
) -> AdamOptions:
    def number(name: str, value: object, end: float = inf) -> float:
        checked = checks.number("adam_step", name, plain("adam_step", value))
        expected = "finite and not negative" if end == inf else f"from 0 to below {end}"
        checks.require("adam_step", 0 <= checked < end, f"{name} must be {expected}", value)
        return checked

    if not isinstance(pair := plain("adam_step", betas), list | tuple) or len(pair) != 2:
        raise TypeError(f"adam_step: betas must be two numbers, not {betas!r}")
    # Rounded as an array's value would be, so that a graph's steps have the bits of plain ones.
    lr = ScalarChecks([norm], ("adam_step", False, False, False)).real_or_array("lr", lr)
    is_clipped = max_grad_norm is not None and plain("adam_step", max_grad_norm) != inf
    return AdamOptions(
        number("lr", lr) if isinstance(lr, float) else lr,
        number("betas", pair[0], 1),
        number("betas", pair[1], 1),
        number("eps", eps),
        number("weight_decay", weight_decay),
        number("max_grad_norm", max_grad_norm) if is_clipped else inf,
    )


def adam_step(
    params: Tree,
    grads: Tree,
    state: dict[str, Any],
    *,
    lr: SupportsFloat | Array,
    betas: Sequence[SupportsFloat] = (0.9, 0.999),
    eps: SupportsFloat = 1e-8,
    weight_decay: SupportsFloat = 0.0,
    max_grad_norm: SupportsFloat | None = None,
) -> Array:
    """One step of PyTorch's AdamW, in place. If a gradient is not finite, nothing changes.

    Parameters
    ----------
    params : array, or nested dicts, lists and tuples of arrays
        Real or complex.
    grads : the same structure
        Half types and float32 may be mixed. An array whose gradient is None is left as it is.
    state : dict
        From `adam_state`. Its arrays are updated in place.
    lr : number or array
        A 0-d GPU array is read by the kernel, so it can change between the runs of a graph.
    betas, eps, weight_decay : numbers
        The decay is decoupled: each parameter is multiplied by ``1 - lr * weight_decay``.
    max_grad_norm : number, optional
        The step scales the gradients down to this norm, and leaves `grads` unchanged.

    Returns
    -------
    norm : array without axes
        The L2 norm of all the gradients together, before clipping.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> params = {"w": np.array([1.0, 1.0])}
    >>> ck.adam_step(params, {"w": np.array([3.0, -4.0])}, ck.adam_state(params), lr=0.1)
    array(5.)
    >>> params["w"].round(6)
    array([0.9, 1.1])
    """
    if not isinstance(state, dict) or not state.keys() >= {"step", *_MOMENTS}:
        raise TypeError("adam_step: state must be a dict from adam_state")
    given = [state["step"], *_params("adam_step", params)]
    # NumPy's arithmetic turns an array without axes into a scalar.
    gradients = trees.matched("adam_step: grads", params, grads)
    given += [np.asarray(g) if isinstance(g, np.generic) else g for g in gradients]
    for name in _MOMENTS:
        given += trees.matched(f"adam_step: state[{name!r}]", params, state[name])
    with foreign.borrowed("adam_step", given) as (count, *leaves):
        work = checked_work(params, leaves)
        check_step(count, leaves[0])
        device = arrays.place_of(count)

        def step() -> Array:
            norm = arrays.empty(device, (), FLOAT64 if work.is_double else FLOAT32)
            options = _options(norm, lr, betas, eps, weight_decay, max_grad_norm)
            with np.errstate(all="ignore"):
                (cuda if device else reference).step(options, work, count, norm)
            return norm

        return arrays.run_on(device, step)
