"""Rank attention and its building blocks in NumPy, in double precision."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cupy_kernels._ops.rank.problem import RankAttention, bad_row_error
from cupy_kernels._types import Array

# The most elements that are gathered at a time.
BATCH = 2**22


class _Pairs(NamedTuple):
    """The present slots: their numbers, their two rows and their blocks of weights."""

    slots: Array
    rows: Array
    peers: Array
    blocks: Array


def _pairs(table: Array) -> _Pairs:
    count, ranks = len(table), table.shape[1] // 2
    own, rank, peer = table[:, :1], table[:, 1::2], table[:, 2::2]
    has_ranks = (own >= 1) & (own <= ranks) & (rank >= 1) & (rank <= ranks)
    rows, ks = np.nonzero(has_ranks & (peer >= 0) & (peer < count))
    own, rank, peer = (a.astype(np.intp) for a in (own[rows, 0], rank[rows, ks], peer[rows, ks]))
    return _Pairs(rows * ranks + ks, rows, peer, (own - 1) * ranks + rank - 1)


def _runs(keys: Array) -> tuple[Array, Array]:
    """The order that sorts keys, and where in it each distinct one starts."""
    order = np.argsort(keys, kind="stable")
    return order, np.flatnonzero(np.diff(keys[order], prepend=-1))


def _by_block(
    problem: RankAttention, table: Array
) -> Iterator[tuple[tuple[int, int], Array, Array]]:
    """Batches of pairs that share their two ranks: those ranks, the rows and the peers."""
    pairs = _pairs(table)
    order, starts = _runs(pairs.blocks)
    step = 1 + BATCH // max(problem.features, problem.outputs)
    for run in np.split(order, starts)[1:]:
        ranks = divmod(int(pairs.blocks[run[0]]), problem.ranks)
        for batch in np.split(run, range(step, len(run), step)):
            yield ranks, pairs.rows[batch], pairs.peers[batch]


def _add_rows(total: Array, keys: Array, values: Array) -> None:
    """`np.add.at`, but several times faster."""
    order, starts = _runs(keys)
    total[keys[order[starts]]] += np.add.reduceat(values[order], starts, dtype=np.float64)


def _weights(problem: RankAttention, param: Array) -> Array:
    return param.astype(np.float64).reshape(problem.ranks, problem.ranks, -1, problem.outputs)


def check_table(function: str, table: Array) -> None:
    ranks, rank, peer = table.shape[1] // 2, table[:, 1::2], table[:, 2::2]
    is_bad = (rank > ranks) | ((rank > 0) & ((peer < 0) | (peer >= len(table))))
    for row in np.flatnonzero(is_bad.any(axis=1) | (table[:, 0] > ranks)):
        raise bad_row_error(function, int(row), table[row].tolist(), len(table))


def rank_attention(
    problem: RankAttention, x: Array, table: Array, param: Array, y: Array, *, keeps_index: bool
) -> None:
    weights, total = _weights(problem, param), np.zeros(y.shape)
    for ranks, rows, peers in _by_block(problem, table):
        _add_rows(total, rows, x[peers].astype(np.float64) @ weights[ranks])
    y[...] = total


def rank_attention_backward(
    problem: RankAttention,
    dy: Array,
    x: Array,
    table: Array,
    param: Array,
    index: None,
    dx: Array | None,
    dparam: Array | None,
) -> None:
    weights = _weights(problem, param)
    for_x, for_weights = np.zeros(x.shape), np.zeros(weights.shape)
    for ranks, rows, peers in _by_block(problem, table):
        upstream = dy[rows].astype(np.float64)
        if dx is not None:
            _add_rows(for_x, peers, upstream @ weights[ranks].T)
        if dparam is not None:
            for_weights[ranks] += x[peers].astype(np.float64).T @ upstream
    for gradient, total in ((dx, for_x), (dparam, for_weights)):
        if gradient is not None:
            gradient[...] = total.reshape(gradient.shape)


def _keyed(table: Array, by_block: bool) -> tuple[Array, Array, int, int]:
    """The present slots, their keys, and how many slots and keys there can be."""
    pairs, (rows, ranks) = _pairs(table), (len(table), table.shape[1] // 2)
    keys, key_count = (pairs.blocks, ranks**2) if by_block else (pairs.peers, rows)
    return pairs.slots, keys, rows * ranks, key_count


def expand(source: Array, table: Array, result: Array, *, by_block: bool) -> None:
    slots, keys, slot_count, key_count = _keyed(table, by_block)
    copies = np.zeros((slot_count, source.size // key_count), source.dtype)
    copies[slots] = source.reshape(key_count, -1)[keys]
    result[...] = copies.reshape(result.shape)


def merge(expanded: Array, table: Array, result: Array, *, by_block: bool) -> None:
    slots, keys, slot_count, key_count = _keyed(table, by_block)
    total = np.zeros((key_count, result.size // key_count))
    _add_rows(total, keys, expanded.reshape(slot_count, -1)[slots])
    result[...] = total.reshape(result.shape)


def make_table(page_view: Array, rank: Array, table: Array) -> None:
    ranks = table.shape[1] // 2
    rows = np.flatnonzero((rank >= 1) & (rank <= ranks))
    ids, views = np.unique(page_view[rows], return_inverse=True)
    lasts = np.full((len(ids), ranks), -1)
    np.maximum.at(lasts, (views, rank[rows].astype(np.intp) - 1), rows)
    table[...] = -1
    table[rows, 0] = rank[rows]
    table[rows, 1::2] = np.where(lasts >= 0, np.arange(1, ranks + 1), -1)[views]
    table[rows, 2::2] = lasts[views]
