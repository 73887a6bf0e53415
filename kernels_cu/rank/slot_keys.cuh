// The radix sort's key source for a rank table: the items are its slots.
#pragma once
#include "common/sort/keys.cuh"
#include "rank/table.cuh"

namespace ck {

template <class Cell, int kKey> struct SlotKeys {
  const Cell* data;
  KeyLayout layout;

  static CK_DEVICE KeyLayout layout_of(const Table<Cell>& table) {
    const int key_count = Key(kKey) == Key::kBlock ? table.ranks() * table.ranks() : table.rows();
    return {table.form.row_stride, table.form.col_stride, table.form.ranks, table.rows(), key_count};
  }

  CK_DEVICE OptionalKey operator()(int slot) const {
    const Table<Cell> table{data, {layout.row_stride, layout.col_stride, layout.cols, layout.rows}};
    const Pair pair = table.pair(slot);
    return {pair.is_present, key_of<kKey>(pair)};
  }
};

}  // namespace ck
