// A deterministic segmented reduction (reduce-by-key) of rows, over a list that is sorted by key.
// The list is cut into equal spans, so that one long segment still keeps many threads busy. A
// segment inside a span goes straight to the result. A span's first and last segments become its
// two carry-outs, which form a shorter list of the same kind. A span of a single segment has a
// second carry-out of zero.
#pragma once
#include "common/loops.cuh"
#include "common/pack.cuh"
#include "common/reduce/warp.cuh"

namespace ck {

// Sums rows, at one thread's kWidth columns.
template <class Real, int kWidth> struct RowSum {
  KahanSum<Real> sums[kWidth];

  template <class Values> CK_DEVICE void add(const Values& values) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums[i].add(widen(values[i]));
  }

  template <class Out> CK_DEVICE void store(Out* address) const {
    Pack<Out, kWidth> pack;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) pack.values[i] = narrow<Out>(sums[i].total);
    store_vector(address, pack);
  }
};

// Rows that lie `pitch` elements apart. `start` points at the thread's first column.
template <class T> struct PitchedRows {
  T* start;
  int64 pitch;

  CK_DEVICE T* operator[](int row) const { return start + row * pitch; }
};

template <class T, int kWidth> struct KeyValue {
  int key;
  RawPack<T, kWidth> values;

  static CK_DEVICE KeyValue load(int key, const T* address) {
    KeyValue item{key};
    item.values.load(address);
    return item;
  }
};

// Reduces items [begin, end), which are span number `span` and must not be empty. Threads may
// share a span by columns, and then `carry_keys` is null for all but one of them.
template <int kWidth, class T, class LoadItem>
CK_DEVICE void reduce_span(int span, int begin, int end, LoadItem load_item, PitchedRows<T> result,
                           PitchedRows<Compute<T>> carries, int* carry_keys) {
  RowSum<Compute<T>, kWidth> sum;
  int first_key = -1, key = -1;
  unrolled_for<8>(begin, end, 1, load_item, [&](int, const decltype(load_item(0))& item) {
    if (key < 0) first_key = key = item.key;
    if (item.key != key) {
      if (key == first_key) {
        sum.store(carries[2 * span]);
      } else {
        sum.store(result[key]);
      }
      sum = {};
      key = item.key;
    }
    sum.add(item.values);
  });
  if (key == first_key) {
    sum.store(carries[2 * span]);
    sum = {};
  }
  sum.store(carries[2 * span + 1]);
  if (carry_keys) carry_keys[2 * span] = first_key, carry_keys[2 * span + 1] = key;
}

}  // namespace ck
