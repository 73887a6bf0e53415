"""Scaled dot-product attention (Vaswani et al., 2017)."""

from collections.abc import Mapping
from typing import Any, Literal, SupportsFloat, TypeAlias

from cupy_kernels._blocks.activations.problem import Draws
from cupy_kernels._core import arrays, checks
from cupy_kernels._core.call import Call, Input
from cupy_kernels._core.chunks import Axes, along
from cupy_kernels._core.functions import Wrt, gradient_of, run, runs
from cupy_kernels._core.operator import Arguments, Autocast, Operator, Result, Saved
from cupy_kernels._core.random import SeedArgument
from cupy_kernels._core.scalars import ScalarChecks
from cupy_kernels._ops.attention import checks as attention_checks
from cupy_kernels._ops.attention import cuda, reference
from cupy_kernels._ops.attention.problem import Attention, AttentionGradients, Dropout, Inputs, Kept
from cupy_kernels._types import Array

Causal: TypeAlias = bool | Literal["top_left", "bottom_right"]


class _Attention(Operator):
    inputs = {
        "q": Input(),
        "k": Input(),
        "v": Input(),
        "mask": Input(has_gradient=False, is_optional=True, has_own_dtype=True),
        "bias": Input(is_optional=True, may_be_float32=True),
    }
    results = {"y": Result(layout_of="q")}
    scalars = "dropout", "seed"
    saves = Kept._fields
    backends = reference, cuda
    gradients_type = AttentionGradients
    autocast = Autocast.LOW_PRECISION

    def __init__(self, call: Call, causal: Causal, scale: SupportsFloat | None, tf32: bool) -> None:
        *rows, keys = attention_checks.logits_shape(call)
        attention_checks.check_kinds(call)
        dim = call["v"].shape[-1]
        self.call, self.shapes = call, {"y": (*rows, dim)}
        self.is_empty = 0 in (*rows, keys, dim)
        dropout = None
        if call.scalars and not self.is_empty:
            probability, kept_scale, seed, start = call.scalars
            # The start of a Dask chunk counts the elements of y.
            dropout = Dropout(probability, kept_scale, Draws(seed, start // dim * keys))
        self.problem = Attention(
            attention_checks.scale_of(call, scale),
            attention_checks.diagonal_of(call.function, causal, rows[-1], keys),
            dropout,
            checks.flag(call.function, "tf32", tf32),
        )

    @classmethod
    def check_scalars(cls, check: ScalarChecks, arguments: Arguments) -> tuple[Any, ...]:
        p = check.probability("dropout", arguments["dropout"])
        draws = check.draws(arguments["seed"], is_needed=p > 0)
        return (p, 1 / (1 - p) if p < 1 else 0.0, *draws) if p > 0 else ()

    def _with_all_axes(self, *given: Array | None) -> list[Array]:
        rank = max(self.call["q"].ndim, 3)
        return [a if a is None or a.ndim == rank else a[(None,) * (rank - a.ndim)] for a in given]

    def _inputs(self) -> Inputs:
        return Inputs(*self._with_all_axes(*map(self.call.arrays.get, self.inputs)))

    def forward(self, y: Array) -> Saved | None:
        if self.is_empty:
            arrays.fill(y, 0)
            return None
        saves = self.call.is_pullback
        states = self.backend.attention(
            self.problem, self._inputs(), *self._with_all_axes(y), saves
        )
        return None if states is None else {"y": self.call.kept(y), "states": states}

    def backward(self, dy: Array, **gradients: Array | None) -> None:
        # Softmax ignores what is added to all the logits of a row.
        has_row_bias = self.call["bias"] is not None and self.call["bias"].shape[-1:] in ((), (1,))
        for name, gradient in gradients.items():
            is_zero = self.is_empty or (name == "dbias" and has_row_bias)
            if gradient is not None and (is_zero or not gradient.size):
                arrays.fill(gradient, 0)
                gradients[name] = None
        if all(gradient is None for gradient in gradients.values()):
            return
        y, states = self.call.saved.values()
        dy, y, *wanted = self._with_all_axes(dy, y, *gradients.values())
        kept = None if states is None else Kept(y, states)
        destinations = AttentionGradients(*wanted)
        self.backend.attention_backward(self.problem, dy, self._inputs(), kept, destinations)

    def chunk_axes(self) -> Mapping[str, Axes]:
        q, k = self.call["q"], self.call["k"]
        is_grouped = q.shape[:-2] != k.shape[:-2]
        axes = along(range(q.ndim - 2 - is_grouped), q.ndim)
        cut = dict.fromkeys(["q", "k", "v", "y"], axes)
        for name in "mask", "bias":
            if (array := self.call[name]) is not None:
                own = zip(axes[q.ndim - array.ndim :], array.shape, strict=True)
                cut[name] = tuple(None if size == 1 else axis for axis, size in own)
        return cut


@runs(_Attention)
def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    mask: Array | None = None,
    bias: Array | None = None,
    causal: Causal = False,
    scale: SupportsFloat | None = None,
    dropout: SupportsFloat = 0.0,
    seed: SeedArgument = None,
    tf32: bool = False,
    out: Array | None = None,
) -> Array:
    """Scaled dot-product attention: ``softmax(scale * q @ k.mT + bias) @ v``.

    The weights are never stored, so memory is linear in the lengths. A query with nothing to attend
    to gives 0. The result is (..., heads, Lq, Dv), and has the layout of `q`.

    Parameters
    ----------
    q : array
        (..., heads, Lq, D), with D up to 256.
    k, v : array
        (..., kv heads, Lk, D) and (..., kv heads, Lk, Dv), with Dv up to 256. The kv heads divide
        the heads, and each serves that many consecutive ones.
    mask : array, optional
        bool, and True where a query attends to a key. It broadcasts to (..., heads, Lq, Lk).
    bias : array, optional
        It broadcasts likewise, and may hold -inf. Beside a half type it may be float32.
    causal : bool or str
        True hides the keys after each query, and needs Lq = Lk. ``"top_left"`` aligns the first
        query with the first key, and ``"bottom_right"`` the last with the last, as a cache needs.
    scale : float, optional
        By default ``D ** -0.5``.
    dropout : float
        The probability that a weight is dropped. The others are divided by ``1 - dropout``.
    seed : int or array, optional
        It drops what `dropout` would from the whole array of weights, with this seed.
    tf32 : bool
        Lets tensor cores round float32 operands to 10 bits.
    out : array, optional
        Where to write the result.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> q, k, v = [[0.0]], [[0.0], [0.0], [0.0]], [[1.0], [2.0], [6.0]]
    >>> ck.attention(q, k, v, causal="bottom_right")
    array([[3.]])
    >>> ck.attention(q, k, v, mask=[True, True, False])
    array([[1.5]])
    """
    return run(attention, locals())


@gradient_of(attention)
def attention_backward(
    dy: Array,
    q: Array,
    k: Array,
    v: Array,
    *,
    mask: Array | None = None,
    bias: Array | None = None,
    causal: Causal = False,
    scale: SupportsFloat | None = None,
    dropout: SupportsFloat = 0.0,
    seed: SeedArgument = None,
    tf32: bool = False,
    wrt: Wrt = None,
) -> AttentionGradients:
    """The gradients (dq, dk, dv, dbias) of `attention`. With dropout it needs the same `seed`.

    It first repeats the forward pass, which `vjp` and `grad` avoid.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> q, k, v = [[0.0]], [[0.0], [1.0]], [[2.0], [6.0]]
    >>> dq, dk, dv, _ = ck.attention_backward([[1.0]], q, k, v)
    >>> dq.ravel(), dv.ravel()
    (array([1.]), array([0.5, 0.5]))
    """
    gradients: AttentionGradients = run(attention_backward, locals())
    return gradients
