"""Where a call's random numbers come from, unless its arguments say."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from random import Random
from typing import NamedTuple, SupportsIndex, TypeAlias

from cupy_kernels._types import Array

SeedArgument: TypeAlias = SupportsIndex | Array | None


class Source(NamedTuple):
    """`seed` serves a call that has none. Its first element takes random number `start`."""

    seed: int | None = None
    start: int = 0


source = ContextVar("source", default=Source())  # noqa: B039
# Asking the system for each seed would add microseconds to every call.
_seeds = Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_seeds.seed)
_generator = ContextVar("generator", default=_seeds)


def fresh_seed() -> int:
    return _generator.get().getrandbits(64)


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """Within this, fresh seeds follow from this one."""
    token = _generator.set(Random(seed))
    try:
        yield
    finally:
        _generator.reset(token)


@contextmanager
def drawing_from(seed: int | None, start: int = 0) -> Iterator[None]:
    token = source.set(Source(seed, start))
    try:
        yield
    finally:
        source.reset(token)
