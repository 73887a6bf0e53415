// Sums of the runs of equal keys in a sorted list, in a fixed order.
// The list is cut into spans, so that one long run keeps many threads busy. A run inside a span
// goes straight to the result. A span's first and last runs become two carries, and the carries are
// a shorter list of the same kind. If a span is a single run, its second carry is zero.
#pragma once
#include "common/loops.cuh"
#include "common/pack.cuh"
#include "common/reduce/warp.cuh"

namespace ck {

// A thread's columns of a sum of rows.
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

// Rows that lie `pitch` elements apart, at one thread's columns.
template <class T> struct Strided {
  T* start;
  int64 pitch;

  CK_DEVICE T* operator[](int row) const { return start + row * pitch; }
};

template <class T, int kWidth> struct Entry {
  int key;
  RawPack<T, kWidth> values;

  static CK_DEVICE Entry of(int key, const T* address) {
    Entry entry{key};
    entry.values.load(address);
    return entry;
  }
};

// Entries [begin, end) are span number `span`, and must not be empty. Several threads may share a
// span by columns, and `keys` is null for all but one of them.
template <int kWidth, class T, class EntryAt>
CK_DEVICE void sum_span(int span, int begin, int end, EntryAt entry_at, Strided<T> result,
                        Strided<Compute<T>> carries, int* keys) {
  RowSum<Compute<T>, kWidth> sum;
  int first_key = -1, key = -1;
  unrolled_for<8>(begin, end, 1, entry_at, [&](int, const decltype(entry_at(0))& entry) {
    if (key < 0) first_key = key = entry.key;
    if (entry.key != key) {
      if (key == first_key) {
        sum.store(carries[2 * span]);
      } else {
        sum.store(result[key]);
      }
      sum = {};
      key = entry.key;
    }
    sum.add(entry.values);
  });
  if (key == first_key) {
    sum.store(carries[2 * span]);
    sum = {};
  }
  sum.store(carries[2 * span + 1]);
  if (keys) keys[2 * span] = first_key, keys[2 * span + 1] = key;
}

}  // namespace ck
