// Reading a rank table. Row i is its own rank, then R slots of (peer rank, peer row).
// Slots are numbered i * R + k. Ranks start at 1 in the table, and at 0 everywhere else.
#pragma once
#include "common/divisor.cuh"
#include "common/loops.cuh"
#include "common/virtual_block.cuh"

namespace ck {

// The strides count cells.
struct TableForm {
  int64 row_stride;
  int64 col_stride;
  Divisor ranks;
  int rows;
};

// What a slot holds. A slot with an index out of range is absent, so no kernel follows it.
struct Pair {
  bool is_present;
  int row;
  int peer;
  int own_rank;
  int peer_rank;
  // Of the weights: own_rank * R + peer_rank.
  int block;
};

// What slots are gathered and sorted by.
enum class Key { kBlock, kPeer };

template <int kKey> CK_DEVICE int key_of(const Pair& pair) {
  return Key(kKey) == Key::kBlock ? pair.block : pair.peer;
}

template <class Cell> struct Table {
  const Cell* cells;
  TableForm form;

  CK_DEVICE int rows() const { return form.rows; }
  CK_DEVICE int ranks() const { return form.ranks.value; }
  CK_DEVICE int slots() const { return rows() * ranks(); }

  CK_DEVICE Cell cell(int row, int col) const {
    return cells[row * form.row_stride + col * form.col_stride];
  }

  CK_DEVICE bool is_rank(Cell value) const { return 1 <= value && value <= ranks(); }
  CK_DEVICE bool is_row(Cell value) const { return uint64(value) < uint64(rows()); }

  CK_DEVICE Pair pair(int row, int k) const {
    const Cell own = cell(row, 0), rank = cell(row, 2 * k + 1), peer = cell(row, 2 * k + 2);
    const int own_rank = is_rank(own) ? int(own) - 1 : -1;
    const int peer_rank = is_rank(rank) ? int(rank) - 1 : -1;
    const bool is_present = is_rank(own) & is_rank(rank) & is_row(peer);
    return {is_present, row, int(peer), own_rank, peer_rank, own_rank * ranks() + peer_rank};
  }

  CK_DEVICE Pair pair(int slot) const {
    const auto place = divide(slot, form.ranks);
    return pair(place.quotient, place.remainder);
  }
};

}  // namespace ck
