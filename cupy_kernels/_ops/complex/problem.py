"""A complex function with its exponent."""

from typing import NamedTuple

# Whole powers up to this are multiplied out.
MOST_WHOLE_POWER = 32


class ComplexFunction(NamedTuple):
    """`formula` is "exp", "log", "whole_power" or "power". With `wraps` it takes Log(exp z)."""

    formula: str
    wraps: bool = False
    p_re: float = 0
    p_im: float = 0
