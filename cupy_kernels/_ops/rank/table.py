"""What the operators that take a rank table share."""

from cupy_kernels._core import checks
from cupy_kernels._core.call import Call
from cupy_kernels._core.operator import Operator, Result
from cupy_kernels._ops.rank import cuda, reference
from cupy_kernels._ops.rank.problem import MAX_RANKS, MAX_SLOTS
from cupy_kernels._types import Array


def check_table_size(function: str, rows: int, ranks: int) -> None:
    if ranks > MAX_RANKS or rows * ranks > MAX_SLOTS:
        raise ValueError(
            f"{function}: a table can have up to {MAX_RANKS} ranks and {MAX_SLOTS} slots, "
            f"but {rows} rows of {ranks} ranks have {rows * ranks}"
        )


class TableOperator(Operator):
    """Knows the table's size, and checks its values at most once.

    A row may refer to any other, so Dask cuts nothing.
    """

    results = {"y": Result()}
    backends = reference, cuda

    def __init__(self, call: Call, check: bool) -> None:
        shape = call["rank_offset"].shape
        if len(shape) != 2 or shape[1] < 3 or shape[1] % 2 == 0:
            raise ValueError(
                f"{call.function}: rank_offset must have shape (n, 2R + 1) with R >= 1, not {shape}"
            )
        self.call, self.rows, self.ranks = call, shape[0], shape[1] // 2
        check_table_size(call.function, self.rows, self.ranks)
        # A pullback's forward pass has checked the table.
        is_checked = call.is_pullback and call["dy"] is not None
        self.checks_table = checks.flag(call.function, "check", check) and not is_checked

    def checked_table(self) -> Array:
        table = self.call["rank_offset"]
        if self.checks_table and self.rows:
            self.backend.check_table(self.call.function, table)
        return table

    def features_of_x(self) -> int:
        function, x = self.call.function, self.call["x"]
        checks.rank(function, "x", x, ("n", "D"))
        if len(x) != self.rows:
            raise ValueError(f"{function}: x has {len(x)} rows, but rank_offset has {self.rows}")
        return int(x.shape[1])

    def block_shape(self, features: int | None = None) -> tuple[int, int]:
        """D and O, from `param`. D must be `features`, if that is given."""
        shape, ranks = self.call["param"].shape, self.ranks
        if len(shape) in (2, 4):
            d = shape[2] if len(shape) == 4 else shape[0] // ranks**2
            if features in (None, d) and shape[:-1] in ((ranks**2 * d,), (ranks, ranks, d)):
                return d, shape[-1]
        d, flat = ("D", f"{ranks**2}*D") if features is None else (features, ranks**2 * features)
        sizes = f"R = {ranks}" + ("" if features is None else f" and D = {features}")
        raise ValueError(
            f"{self.call.function}: param has shape {shape}, but with {sizes} "
            f"it must be ({flat}, O) or ({ranks}, {ranks}, {d}, O)"
        )
