"""Point-wise spatial attention (PSANet; Zhao et al., ECCV 2018)."""

from collections.abc import Mapping, Sequence
from typing import (
    Literal,
    NamedTuple,
    SupportsFloat,
    SupportsIndex,
    TypeAlias,
)

from cupy_kernels._core import checks
from cupy_kernels._core.call import Call, Input
from cupy_kernels._core.chunks import Axes, along
from cupy_kernels._core.functions import Wrt, gradient_of, run, runs
from cupy_kernels._core.operator import Autocast, Operator, Result, Saved
from cupy_kernels._ops.psa import checks as psa_checks
from cupy_kernels._ops.psa import cuda, reference
from cupy_kernels._ops.psa.problem import Kept, Psa
from cupy_kernels._types import Array

MaskSize: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
Mode: TypeAlias = Literal["collect", "distribute"]


class PsaGradients(NamedTuple):
    """The gradients of `psa`. One that ``wrt=`` leaves out is None."""

    dx: Array
    dattention: Array


def _last_axes_merge(array: Array) -> bool:
    (height, width), (row_stride, col_stride) = array.shape[-2:], array.strides[-2:]
    return bool(height <= 1 or width <= 1 or row_stride == width * col_stride)


class _Psa(Operator):
    inputs = {"x": Input(), "attention": Input()}
    saves = Kept._fields
    unread = {"attention": "weights"}
    backends = reference, cuda
    gradients_type = PsaGradients
    autocast = Autocast.LOW_PRECISION
    can_write = staticmethod(_last_axes_merge)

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
        name, x, attention = call.function, call["x"], call["attention"]
        compact = checks.flag(name, "compact", compact)
        window = psa_checks.window_of(name, attention, mask_size, compact)
        psa_checks.check_features(name, x, attention)
        self.call, self.shapes = call, {"y": x.shape}
        self.problem = Psa(
            window,
            psa_checks.distributes(name, mode),
            checks.flag(name, "softmax", softmax),
            psa_checks.normalization_of(name, normalization_factor, window, call.dtype),
            checks.flag(name, "tf32", tf32),
        )

    def forward(self, y: Array) -> Saved | None:
        call = self.call
        kept = self.backend.psa(self.problem, call["x"], call["attention"], y)
        if kept is None or not call.is_pullback:
            return None
        # Only a softmax's gradient reads the result.
        return Kept(call.kept(y) if self.problem.softmax else None, *kept[1:])._asdict()

    def backward(self, dy: Array, dx: Array | None, dattention: Array | None) -> None:
        x, (y, *others) = self.call["x"], self.call.saved.values()
        is_empty = all(array is None for array in (y, *others))
        kept = None if is_empty else Kept(x if y is None else y, *others)
        self.backend.psa_backward(self.problem, dy, x, self.call["attention"], kept, dx, dattention)

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["x", "attention", "y"], along([0], 4))


class _PsaMask(Operator):
    inputs = {"attention": Input()}
    results = {"y": Result(layout_of="attention")}
    backends = reference, cuda
    can_write = staticmethod(_last_axes_merge)

    def __init__(self, call: Call, mask_size: MaskSize, mode: Mode) -> None:
        attention = call["attention"]
        window = psa_checks.window_of(call.function, attention, mask_size, compact=False)
        self.shapes = {"y": (len(attention), window.pixels, window.height, window.width)}
        self.call, self.problem = call, Psa(window, psa_checks.distributes(call.function, mode))

    def forward(self, y: Array) -> None:
        self.backend.psa_mask(self.problem, self.call["attention"], y)

    def backward(self, dy: Array, dattention: Array) -> None:
        self.backend.psa_mask_backward(self.problem, dy, dattention)

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["attention", "y"], along([0], 4))


@runs(_Psa)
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
    return run(psa, locals())


@gradient_of(psa)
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
    gradients: PsaGradients = run(psa_backward, locals())
    return gradients


@runs(_PsaMask)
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
    return run(psa_mask, locals())


@gradient_of(psa_mask)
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
    return run(psa_mask_backward, locals())
