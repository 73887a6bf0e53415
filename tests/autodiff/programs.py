"""Seeded random programs, each step of which is written for NumPy and for PyTorch."""

import operator
from types import SimpleNamespace

import numpy as np

import cupy_kernels as ck

STEPS = []


def step(make):
    """`make(d, x, y)` gets two earlier values, and returns ours and theirs, or None to decline.

    Ours takes (x, y, put), and theirs (x, y, torch). Both may return several arrays.
    """
    STEPS.append(make)
    return make


def both(f):
    return lambda x, y, _: f(x, y), lambda x, y, _: f(x, y)


def is_real(*arrays):
    return all(array.dtype.kind == "f" for array in arrays)


def broadcast(x, y):
    pairs = zip(x.shape[::-1], y.shape[::-1], strict=False)
    return all(a == b or 1 in (a, b) for a, b in pairs)


@step
def binary(d, x, y):
    f = d.pick(operator.add, operator.sub, operator.mul, lambda a, b: a / (2 + abs(b)))
    return both(f) if broadcast(x, y) else None


STEPS += [binary] * 3


@step
def with_a_number(d, x, y):
    n = d.pick(2, -0.75, 0.5 + 1j)
    return both(
        d.pick(
            lambda x, y: n * x - n,
            lambda x, y: n - x / n,
            lambda x, y: n / (1 + abs(x)),
            lambda x, y: -(x**3) / 4 + x**2,
            lambda x, y: (1 + abs(x)) ** n,
            lambda x, y: 1.5**x,
        )
    )


@step
def power(d, x, y):
    return both(lambda x, y: (3 + x / (1 + abs(x))) ** (y / 4)) if broadcast(x, y) else None


@step
def with_a_plain_array(d, x, y):
    plain = d.random.normal(size=x.shape[d.random.integers(x.ndim + 1) :])
    return lambda x, y, put: x * put(plain), lambda x, y, t: x * t.tensor(plain)


@step
def function(d, x, y):
    name = d.pick(*"exp log log1p expm1 sqrt square sin cos tanh angle conj".split())
    # Clear of every pole and branch cut.
    shift = 2 * (name in ("log", "log1p", "sqrt", "angle"))
    return (
        lambda x, y, _: getattr(np, name)(shift + x / (1 + abs(x))),
        lambda x, y, t: getattr(t, name)(shift + x / (1 + abs(x))),
    )


@step
def parts(d, x, y):
    return both(lambda x, y: (x.real, x.imag, abs(x))) if not is_real(x) else None


@step
def select(d, x, y):
    if not (is_real(x, y) and broadcast(x, y)):
        return None
    return d.pick(
        (lambda x, y, _: np.maximum(x, y + 0.1), lambda x, y, t: t.maximum(x, y + 0.1)),
        (lambda x, y, _: np.minimum(x - 0.1, y), lambda x, y, t: t.minimum(x - 0.1, y)),
        (lambda x, y, _: np.where(x > 0.123, x, y), lambda x, y, t: t.where(x > 0.123, x, y)),
        both(lambda x, y: x.clip(-0.51, 0.63)),
    )


@step
def reduction(d, x, y):
    name = d.pick("sum", "mean", "var", "std", *["max", "min"] * is_real(x))
    axes = tuple(a for a in range(x.ndim) if d.pick(True, False))
    keep, ddof = d.pick(True, False), d.pick(0, 1)
    if not axes or (name in ("var", "std") and np.var(x, axes).min() < 1e-3):
        return None
    ours, theirs = ({"ddof": ddof}, {"correction": ddof}) if name in ("var", "std") else ({}, {})
    their_name = "a" + name if name in ("max", "min") else name
    return (
        lambda x, y, _: getattr(np, name)(x, axes, keepdims=keep, **ours),
        lambda x, y, t: getattr(t, their_name)(x, axes, keepdim=keep, **theirs),
    )


@step
def view(d, x, y):
    if not x.ndim:
        return both(lambda x, y: x[None, None])
    a, b = (int(d.random.integers(-x.ndim, x.ndim)) for _ in range(2))
    order = tuple(map(int, d.random.permutation(x.ndim)))
    return d.pick(
        both(lambda x, y: x.reshape(-1, x.shape[a])),
        both(lambda x, y: x.swapaxes(a, b).ravel()),
        both(lambda x, y: x.squeeze()),
        (lambda x, y, _: x.transpose(order), lambda x, y, t: x.permute(order)),
        (lambda x, y, _: np.moveaxis(x, a, b), lambda x, y, t: t.moveaxis(x, a, b)),
        (lambda x, y, _: np.expand_dims(x, a), lambda x, y, t: x.unsqueeze(a)),
        (lambda x, y, _: np.flip(x, a), lambda x, y, t: x.flip(a)),
        (lambda x, y, _: np.roll(x, b, a), lambda x, y, t: x.roll(b, a)),
        (lambda x, y, _: np.broadcast_to(x, (2, *x.shape)), lambda x, y, t: x.expand(2, *x.shape)),
    )


@step
def slices(d, x, y):
    choices = 0, -1, slice(None), slice(0, 2), slice(None, None, 2), slice(-2, None)
    first, second = (tuple(d.pick(*choices) for _ in x.shape) for _ in range(2))
    return both(lambda x, y: (x[first], x[(..., None, *second[1:])]))


@step
def rows(d, x, y):
    return both(lambda x, y: tuple(x)) if x.ndim and len(x) < 4 else None


@step
def indexed(d, x, y):
    if not x.ndim:
        return None
    axis = int(d.random.integers(x.ndim))
    size, before = x.shape[axis], (slice(None),) * axis
    indices = d.random.integers(-size, size, d.pick((3,), (2, 2)))
    return (
        lambda x, y, put: x[(*before, put(indices))],
        lambda x, y, t: x[(*before, t.tensor(indices))],
    )


@step
def joined(d, x, y):
    if x.shape != y.shape:
        return None
    axis = int(d.random.integers(x.ndim + 1))
    name = "stack" if axis == x.ndim else d.pick("stack", "concatenate")
    return (
        lambda x, y, _: getattr(np, name)([x, y, x], axis),
        lambda x, y, t: getattr(t, name)([x, y, x], axis),
    )


@step
def product(d, x, y):
    if not (x.ndim and y.ndim and x.shape[-1] == y.shape[-2:][0] and min(x.ndim, y.ndim) < 3):
        return None
    return (
        lambda x, y, _: x @ y,
        lambda x, y, t: (
            x.to(t.promote_types(x.dtype, y.dtype)) @ y.to(t.promote_types(x.dtype, y.dtype))
        ),
    )


@step
def padded(d, x, y):
    if not x.ndim:
        return None
    return (
        lambda x, y, _: np.pad(x, [(0, 0)] * (x.ndim - 1) + [(1, 2)]),
        lambda x, y, t: t.nn.functional.pad(x, (1, 2)),
    )


@step
def fourier(d, x, y):
    name = d.pick("fft", "ifft", "irfft", *["rfft"] * is_real(x)) + "n"
    axes = [a for a in d.random.permutation(x.ndim).tolist() if d.pick(True, False)]
    lengths, norm = [d.pick(2, 3, 4, 5) for _ in axes], d.pick(None, "ortho", "forward")
    if not axes:
        return None
    return (
        lambda x, y, _: getattr(np.fft, name)(x, lengths, axes, norm),
        lambda x, y, t: getattr(t.fft, name)(x, lengths, axes, norm),
    )


@step
def one_of_ours(d, x, y):
    if not (is_real(x) and x.ndim):
        return None
    return d.pick(
        (lambda x, y, _: ck.gelu(x), lambda x, y, t: t.nn.functional.gelu(x)),
        (lambda x, y, _: ck.softmax(x=x, axis=0), lambda x, y, t: x.softmax(0)),
        (lambda x, y, _: ck.logsumexp(x, -1), lambda x, y, t: x.logsumexp(-1)),
    )


def _results(f, values, i, j, context):
    results = f(values[i], values[j], context)
    return list(results) if isinstance(results, tuple) else [results]


class Program:
    """A real function of `inputs`, to which every intermediate value contributes or is unused."""

    def __init__(self, seed, length=10):
        random = np.random.default_rng(seed)
        d = SimpleNamespace(random=random, pick=lambda *items: items[random.integers(len(items))])
        shapes = [d.pick((2, 3, 4), (3, 4), (4,), (3, 1), (2, 1, 4), (4, 3), ()) for _ in range(3)]
        self.inputs = [
            np.asarray(random.normal(size=shape) + d.pick(0, 0, 1j * random.normal(size=shape)))
            for shape in shapes
        ]
        self.inputs[0] = np.asarray(self.inputs[0], order="F")
        values, self.steps = list(self.inputs), []
        while len(self.steps) < length:
            i, j = random.integers(len(values), size=2)
            if forms := d.pick(*STEPS)(d, values[i], values[j]):
                results = list(map(np.asarray, _results(forms[0], values, i, j, np.asarray)))
                # Large values would spoil the finite differences, and zeros meet kinks.
                is_tame = all(1e-6 < abs(r).max() < 30 and r.size < 300 for r in results)
                if is_tame and max(r.ndim for r in results) < 5:
                    self.steps.append((forms, i, j))
                    values += results
        self.weights = {
            k: random.normal(size=v.shape) + 1j * random.normal(size=v.shape) * (not is_real(v))
            for k, v in enumerate(values)
            if k >= len(values) - 3 or d.pick(True, False)
        }

    def _run(self, side, inputs, context, put):
        values = list(inputs)
        for forms, i, j in self.steps:
            values += _results(forms[side], values, i, j, context)
        terms = [(values[k] * put(np.asarray(w))).real.sum() for k, w in self.weights.items()]
        return sum(terms)

    def ours(self, inputs, put=np.asarray):
        return self._run(0, inputs, put, put)

    def theirs(self, inputs, torch):
        return self._run(1, inputs, torch, torch.tensor)
