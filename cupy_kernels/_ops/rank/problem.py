"""The sizes of rank attention, and what makes a row of its table bad."""

from collections.abc import Sequence
from typing import NamedTuple

# Kernels number slots and the bytes of a row in 32 bits, and blocks of weights in 16.
MAX_SLOTS = 2**30
MAX_ROW_LENGTH = 2**27
MAX_RANKS = 256


class RankAttention(NamedTuple):
    """n, R, D and O."""

    rows: int
    ranks: int
    features: int
    outputs: int
    tf32: bool = False


def bad_row_error(function: str, row: int, cells: Sequence[int], rows: int) -> IndexError:
    """Names the first bad value among the `cells` of one row of a table."""
    ranks = len(cells) // 2
    too_high = f"but a table of {len(cells)} columns has ranks up to {ranks}"
    faults = [f"own rank {cells[0]}, {too_high}"] if cells[0] > ranks else []
    for slot, (rank, peer) in enumerate(zip(cells[1::2], cells[2::2], strict=True)):
        if rank > ranks:
            faults.append(f"peer rank {rank} in slot {slot}, {too_high}")
        elif rank > 0 and not 0 <= peer < rows:
            faults.append(f"peer row {peer} in slot {slot}, but rows run from 0 to {rows - 1}")
    return IndexError(f"{function}: row {row} of rank_offset has {faults[0]}")
