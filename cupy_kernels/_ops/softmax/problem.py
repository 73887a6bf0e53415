"""Softmax and log-softmax."""

from typing import NamedTuple


class Softmax(NamedTuple):
    """`axes` are distinct, ascending and not negative."""

    axes: tuple[int, ...]
    is_log: bool
