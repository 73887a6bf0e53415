"""Boundary modes, by NumPy's names."""

from typing import NamedTuple, TypeAlias

MODES = "constant", "reflect", "symmetric", "edge", "wrap"

# The (low, high) padding of each of the last axes. Negative padding crops.
Widths: TypeAlias = tuple[tuple[int, int], ...]


class Extension(NamedTuple):
    """Only the constant mode has a `value`."""

    mode: str = "constant"
    value: complex = 0

    @property
    def is_zeros(self) -> bool:
        return self.mode == "constant" and self.value == 0

    def period(self, size: int) -> int | None:
        periods = {"wrap": size, "symmetric": 2 * size, "reflect": max(2 * size - 2, 1)}
        return periods.get(self.mode)

    def mirror(self, size: int) -> int:
        """Within a period, a position p past the real cells repeats cell `mirror - p`."""
        return {"symmetric": 2 * size - 1, "reflect": 2 * size - 2}.get(self.mode, 0)


ZEROS = Extension()
