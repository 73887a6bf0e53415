"""Point-wise spatial attention (PSANet; Zhao et al., ECCV 2018)."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, SupportsFloat, SupportsIndex, TypeAlias

from cupy_kernels._core import checks
from cupy_kernels._core.call import Call
from cupy_kernels._core.layout import last_axes_merge
from cupy_kernels._core.operator import Operator, Wrt
from cupy_kernels._core.vjp import differentiable
from cupy_kernels._ops.psa import checks as psa_checks
from cupy_kernels._ops.psa import cuda, reference
from cupy_kernels._ops.psa.problem import Psa
from cupy_kernels._types import Array

MaskSize: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
Mode: TypeAlias = Literal["collect", "distribute"]


class PsaGradients(NamedTuple):
    """The gradients of `psa`. One that ``wrt=`` leaves out is None."""

    dx: Array
    dattention: Array


def _backend(call: Call) -> Any:
    return reference if call.device is None else cuda


class _Psa(Operator):
    inputs = ("x", "attention")
    gradients_type = PsaGradients
    can_write = staticmethod(last_axes_merge)

    def __init__(
        self,
        call: Call,
        mask_size: MaskSize,
        mode: Mode,
        softmax: bool,
        normalization_factor: SupportsFloat | None,
        compact: bool,
        tf32: bool,
    ) -> None:
        name, x, attention = call.function, call.arrays["x"], call.arrays["attention"]
        compact = checks.flag(name, "compact", compact)
        window = psa_checks.window_of(name, attention, mask_size, compact)
        psa_checks.check_features(name, x, attention)
        self.call, self.shape = call, x.shape
        self.problem = Psa(
            window,
            psa_checks.distributes(name, mode),
            checks.flag(name, "softmax", softmax),
            psa_checks.normalization_of(name, normalization_factor, window, call.dtype),
            checks.flag(name, "tf32", tf32),
        )

    @staticmethod
    def keeps_result(arguments: Mapping[str, object]) -> bool:
        return True

    def forward(self, y: Array) -> object:
        arrays = self.call.arrays
        return _backend(self.call).psa(self.problem, arrays["x"], arrays["attention"], y)

    def backward(self, call: Call, saved: Any, gradients: list[Array | None]) -> None:
        dy, x, attention = call.arrays["dy"], call.arrays["x"], call.arrays["attention"]
        _backend(call).psa_backward(self.problem, dy, x, attention, saved, *gradients)


class _PsaMask(Operator):
    inputs = ("attention",)
    can_write = staticmethod(last_axes_merge)

    def __init__(self, call: Call, mask_size: MaskSize, mode: Mode) -> None:
        attention = call.arrays["attention"]
        window = psa_checks.window_of(call.function, attention, mask_size, compact=False)
        self.call, self.shape = call, (len(attention), window.pixels, window.height, window.width)
        self.problem = Psa(window, psa_checks.distributes(call.function, mode))

    def forward(self, y: Array) -> None:
        _backend(self.call).psa_mask(self.problem, self.call.arrays["attention"], y)

    def backward(self, call: Call, saved: None, gradients: list[Array | None]) -> None:
        _backend(call).psa_mask_backward(self.problem, call.arrays["dy"], *gradients)


@differentiable(_Psa)
def psa(
    x: Array,
    attention: Array,
    mask_size: MaskSize = None,
    *,
    mode: Mode = "collect",
    softmax: bool = True,
    normalization_factor: SupportsFloat | None = 1.0,
    compact: bool = False,
    tf32: bool = False,
    out: Array | None = None,
) -> Array:
    """Point-wise spatial attention: make each pixel a weighted sum of all pixels.

    With ``M = psa_mask(attention, mask_size, mode=mode)``, for sources s and targets t::

        P = softmax of M over s, or M itself
        y[c, t] = sum over s of x[c, s] * P[s, t] / normalization_factor

    Parameters
    ----------
    x : array, (N, C, H, W)
        The features.
    attention : array, (N, mh * mw, H, W)
        Each pixel's mask of logits, centred on that pixel.
    mask_size : int or (mh, mw), optional
        Odd or even, of any size. The default, (2H - 1, 2W - 1), reaches every pixel.
    mode : {"collect", "distribute"}
        Whether a pixel's mask weighs what it takes from the others, or what it gives to them.
    softmax : bool
        Normalise each target's weights. Pixels outside the mask take part with logit 0.
    normalization_factor : float or None
        Divides the result. None means the number of channels of `attention`.
    compact : bool
        `attention` has H * W channels, one for each pixel of the image. Takes no `mask_size`.
    tf32 : bool
        Allow the GPU's products an error of TF32's size, about 1e-3.
    out : array, optional
        Where to write the result. It may be strided, or overlap an input.

    Returns
    -------
    y : array, (N, C, H, W)

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> x = np.array([[[[0.0, 4.0]]]])
    >>> attention = np.log([[[[1, 1]], [[1, 1]], [[3, 1]]]])  # pixel 0 favours its right
    >>> ck.psa(x, attention)
    array([[[[3., 2.]]]])
    """
    options = mask_size, mode, softmax, normalization_factor, compact, tf32
    return _Psa.apply("psa", (x, attention), options, out)


def psa_backward(
    dy: Array,
    x: Array,
    attention: Array,
    mask_size: MaskSize = None,
    *,
    mode: Mode = "collect",
    softmax: bool = True,
    normalization_factor: SupportsFloat | None = 1.0,
    compact: bool = False,
    tf32: bool = False,
    wrt: Wrt = None,
) -> PsaGradients:
    """The gradients of `psa`. In training, `vjp` saves repeating the forward pass.

    Parameters
    ----------
    dy : array, (N, C, H, W)
        The gradient of the result.
    x, attention, mask_size, mode, softmax, normalization_factor, compact, tf32
        As given to `psa`.
    wrt : str or sequence of str, optional
        Compute only the gradients of these arguments: "x", "attention" or both.

    Returns
    -------
    dx, dattention : named tuple of arrays
        Each is shaped like its argument. Mask cells that point off the image get 0.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> x, attention = np.array([[[[0.0, 4.0]]]]), np.zeros((1, 3, 1, 2))
    >>> dx, dattention = ck.psa_backward([[[[1.0, 0.0]]]], x, attention)
    >>> dx.ravel(), dattention[0, :, 0, 0]
    (array([0.5, 0.5]), array([ 0., -1.,  1.]))
    """
    options = mask_size, mode, softmax, normalization_factor, compact, tf32
    gradients: PsaGradients = _Psa.apply_backward(
        "psa_backward", (x, attention, dy), options, None, wrt
    )
    return gradients


@differentiable(_PsaMask, keeps_state=False)
def psa_mask(
    attention: Array,
    mask_size: MaskSize = None,
    *,
    mode: Mode = "collect",
    out: Array | None = None,
) -> Array:
    """Expand each pixel's mask into the matrix M[source, target] that `psa` uses.

    For an owner pixel p = (h, w) and another pixel q = (h', w')::

        u = h' - h + (mh - 1) // 2,  v = w' - w + (mw - 1) // 2
        E[p, q] = attention[n, u * mw + v, h, w] if 0 <= u < mh and 0 <= v < mw, else 0
        collect: M[s, t] = E[t, s]        distribute: M[s, t] = E[s, t]

    Parameters
    ----------
    attention, mask_size, mode, out
        As for `psa`. Mask cells that point off the image are never read.

    Returns
    -------
    M : array, (N, H * W, H, W)
        Sources along axis 1, and targets along the last two.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> attention = np.array([[1, 4], [2, 5], [3, 6]]).reshape(1, 3, 1, 2)
    >>> ck.psa_mask(attention).reshape(2, 2)
    array([[2., 4.],
           [3., 5.]])
    """
    return _PsaMask.apply("psa_mask", (attention,), (mask_size, mode), out)


def psa_mask_backward(
    dy: Array,
    attention: Array,
    mask_size: MaskSize = None,
    *,
    mode: Mode = "collect",
    out: Array | None = None,
) -> Array:
    """The gradient of `psa_mask`: each entry of `dy` goes back to the cell that it came from.

    Parameters
    ----------
    dy : array, (N, H * W, H, W)
        The gradient of the result.
    attention, mask_size, mode
        As given to `psa_mask`.
    out : array, optional
        Where to write the gradient.

    Returns
    -------
    dattention : array, shaped like `attention`
        Mask cells that point off the image get 0.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> ck.psa_mask_backward(np.ones((1, 2, 1, 2)), np.zeros((1, 3, 1, 2))).reshape(3, 2)
    array([[0., 1.],
           [1., 1.],
           [1., 0.]])
    """
    return _PsaMask.apply_backward("psa_mask_backward", (attention, dy), (mask_size, mode), out)
