// Indices as NumPy reads them: a negative one counts from the end.
#pragma once
#include "common/sort/keys.cuh"

namespace ck {

// How scatter combines the rows that have one index.
enum Reduce { kSum, kMean, kMax, kMin };

// The row that an index names, or -1 if it is out of range.
template <class Entry> CK_DEVICE int64 row_named(Entry index, int64 rows) {
  constexpr bool kIsSigned = Entry(-1) < Entry(1);
  const uint64 row = kIsSigned && int64(index) < 0 ? index + rows : index;
  return row < uint64(rows) ? int64(row) : -1;
}

// The radix sort's key source for contiguous indices.
template <class Entry> struct RowKeys {
  const Entry* data;
  KeyLayout layout;

  CK_DEVICE OptionalKey operator()(int item) const {
    const int row = row_named(data[item], layout.key_count);
    return {row >= 0, row};
  }
};

}  // namespace ck
