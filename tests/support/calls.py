"""Calls as pairs of a public function's name and its arguments."""

from operator import attrgetter

import numpy as np

import cupy_kernels as ck

RRELU = "rrelu", {"training": True, "seed": 3}


def public(name):
    """Such as "conv" or "ndimage.correlate"."""
    return attrgetter(name)(ck)


def normals():
    """A seeded function from a shape to a float64 array."""
    random = np.random.default_rng(0)
    return lambda *shape: random.normal(size=shape)


def fresh(arguments):
    return {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in arguments.items()}


def with_dy(name, arguments):
    y = public(name)(**fresh(arguments))
    dy = np.random.default_rng(1).normal(size=y.shape).astype(y.dtype)
    return f"{name}_backward", {"dy": dy, **arguments}


def converted(convert, arguments):
    return {k: convert(v) if isinstance(v, np.ndarray) else v for k, v in fresh(arguments).items()}


def with_gradients(calls):
    return [*calls, *(with_dy(*call) for call in calls)]
