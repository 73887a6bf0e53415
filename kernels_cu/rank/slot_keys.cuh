// The radix sort's key source for a rank table. The items are its slots; absent ones are dropped.
#pragma once
#include "common/sort/keys.cuh"
#include "rank/table.cuh"

namespace ck {

template <class Entry, int kKey> struct SlotKeys {
  const Entry* data;
  KeyLayout layout;

  static CK_DEVICE KeyLayout layout_of(const TableLayout& table) {
    const int weight_blocks = table.ranks.value * table.ranks.value;
    const int key_count = SlotKey(kKey) == SlotKey::kWeightBlock ? weight_blocks : table.rows;
    return {table.row_stride, table.col_stride, table.ranks, table.rows, key_count};
  }

  CK_DEVICE OptionalKey operator()(int slot) const {
    const TableLayout table{layout.row_stride, layout.col_stride, layout.cols, layout.rows};
    const Pair pair = Table<Entry>{data, table}.pair(slot);
    return {pair.is_present, key_of<kKey>(pair)};
  }
};

}  // namespace ck
