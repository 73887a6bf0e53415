"""The operators as differentiable functions of PyTorch tensors. `wrap` imports PyTorch."""

from collections.abc import Callable
from typing import Any

from cupy_kernels._core.functions import differentiable
from cupy_kernels._types import Array

__all__ = ["wrap"]


def wrap(f: Callable[..., Array]) -> Callable[..., Any]:
    """Turn an operator into a function of PyTorch tensors, which autograd can differentiate once.

    Parameters
    ----------
    f : callable
        A function of this package that has a ``_backward``.

    Returns
    -------
    function : callable
        It takes the arguments of `f`, except ``out=``. CUDA tensors are not copied, and the work
        goes to PyTorch's current stream and allocator. CPU tensors run on the NumPy backend.
        It can be pickled, and traced by ``torch.compile``.

    Notes
    -----
    Under autocast, convolution, `psa` and `rank_attention` take the autocast type, and softmax and
    `cross_entropy` take float32. The others keep their input's type. With ``seed=None``, the seed
    comes from PyTorch's CPU generator. Second and forward-mode derivatives raise an error.

    Examples
    --------
    >>> import torch, cupy_kernels as ck  # doctest: +SKIP
    >>> x = torch.tensor([-1.0, 2.0], requires_grad=True)  # doctest: +SKIP
    >>> ck.torch.wrap(ck.trelu)(x).sum().backward()  # doctest: +SKIP
    >>> x.grad  # doctest: +SKIP
    tensor([0., 1.])
    """
    differentiable("wrap", f)
    from cupy_kernels.torch._wrapped import Wrapped

    return Wrapped(f)
