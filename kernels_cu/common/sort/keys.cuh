// The sort's input and output. It sorts item numbers, and asks a key source for their keys, so
// keys can be computed on the fly and need not be stored.
//
// A key source is an aggregate of {const Element* data, KeyLayout layout}, with
// `OptionalKey operator()(int item) const`.
#pragma once
#include "common/divisor.cuh"
#include "common/pack.cuh"

namespace ck {

// Items are numbered in row-major order over rows x cols, and keys are in [0, key_count).
// The strides are those of the key source's array, in elements.
struct KeyLayout {
  int64 row_stride;
  int64 col_stride;
  Divisor cols;
  int rows;
  int key_count;
};

CK_DEVICE int item_count(const KeyLayout& layout) { return layout.rows * int(layout.cols.value); }

// The bits of the keys that one pass sorts by. `bins` is a power of two, from 4 to 512.
struct RadixDigit {
  int shift;
  int bins;
};

// The sort drops an item whose key is not valid.
struct OptionalKey {
  bool is_valid;
  int value;
};

// The key source for a strided matrix of indices. Those out of range are dropped.
template <class Element> struct IndexKeys {
  const Element* data;
  KeyLayout layout;

  CK_DEVICE OptionalKey operator()(int item) const {
    const auto [row, col] = divide(item, layout.cols);
    const Element index = data[row * layout.row_stride + col * layout.col_stride];
    return {uint64(index) < uint64(layout.key_count), int(index)};
  }
};

// Item numbers after a prefix of their count, which only the device knows.
struct ItemList {
  const int* words;

  CK_DEVICE int size() const { return words[0]; }
  CK_DEVICE int operator[](int i) const { return words[1 + i]; }
  CK_DEVICE const int* from(int i) const { return words + 1 + i; }
};

struct alignas(8) KeyedItem {
  int item;
  int key;
};

// The same with each item's key beside it. That saves a long sort its random reads of the source.
struct KeyedList {
  const int* words;

  CK_DEVICE int size() const { return words[0]; }
  CK_DEVICE KeyedItem operator[](int i) const {
    return load_vector<KeyedItem>(words + 2 + 2 * int64(i));
  }
};

// The first index in [low, high) whose key is not less than `key`, or else `high`.
template <class KeyAt> CK_DEVICE int lower_bound(int low, int high, int key, KeyAt key_at) {
  while (low < high) {
    const int middle = low + (high - low) / 2;
    if (key_at(middle) < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace ck
