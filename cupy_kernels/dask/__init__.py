"""The operators on Dask arrays of CuPy or NumPy chunks. `apply` imports Dask."""

from collections.abc import Callable
from typing import Any

__all__ = ["apply"]


def apply(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run an operator, or a ``_backward`` function, lazily on Dask arrays.

    The result equals that of the call on whole arrays, within the accuracy bounds. Arguments are
    checked at once. Axes that the operator needs whole are rechunked.

    Parameters
    ----------
    f : callable
        Any operator of this package, or its gradient, except `add_tensor`.
    *args, **kwargs
        Its arguments, without ``out=``. Arrays may be Dask's, or plain ones of the chunks' kind.

    Returns
    -------
    result : Dask array, or a named tuple of them
        As `f` would return. Nothing is written in place, so training `batch_norm` with running
        statistics returns ``(y, running_mean, running_var)``.

    Examples
    --------
    >>> import dask.array as da, cupy_kernels as ck
    >>> x = da.ones((4, 2), chunks=(3, 1))
    >>> y = ck.dask.apply(ck.softmax, x, axis=1)
    >>> y.chunks
    ((3, 1), (2,))
    >>> y.compute()[0]
    array([0.5, 0.5])
    """
    try:
        import dask.array
    except ImportError as error:
        raise ImportError("ck.dask needs Dask: pip install 'cupy_kernels[dask]'") from error
    if not hasattr(dask.array.Array, "to_delayed"):
        raise NotImplementedError(
            "ck.dask.apply needs to_delayed, which Dask lacks while array.query-planning is on: "
            "set that to False before dask.array is imported"
        )
    from cupy_kernels.dask._arguments import checked_call
    from cupy_kernels.dask._chunks import DaskChunks

    call = checked_call(f, args, kwargs)
    return call.operator.across_chunks(DaskChunks(call))
