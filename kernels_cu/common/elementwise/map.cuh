// The body of every elementwise kernel: out = f(x, dy, out).
//
// A thread takes kUnroll packs, a block's width apart, and loads them all before it computes.
// Each element is read once and written once, so `out` may be the very same view as an input.
// Requires a block for every blockDim.x * kUnroll whole packs, and at least one block.
#pragma once
#include "common/elementwise/walk.cuh"

namespace ck {

// `apply(cursor, x, dy, old)` is given one pack's real numbers, and leaves the results in `x`.
template <class At, int kUnroll, bool kReadsDy, bool kReadsOut, class T, class Apply>
CK_DEVICE void map_packs(const T* x, const T* dy, T* out, const Walk& walk, int first, int packs,
                         Apply apply) {
  if (first >= packs) return;
  typename At::Stored stored[kUnroll][3] = {};
#pragma unroll
  for (int k = 0; k < kUnroll; ++k) {
    // Past the end a thread loads its first pack again, so that no load is conditional.
    const int pack = first + k * blockDim.x;
    const At at{walk, (pack < packs ? pack : first) * At::kElements};
    if (kReadsOut) stored[k][kOut] = at.load(kOut, out);
    if (kReadsDy) stored[k][kDy] = at.load(kDy, dy);
    stored[k][kX] = at.load(kX, x);
  }
#pragma unroll
  for (int k = 0; k < kUnroll; ++k) {
    const int pack = first + k * blockDim.x;
    const At at{walk, (pack < packs ? pack : first) * At::kElements};
    Compute<T> values[3][At::kReals];
#pragma unroll
    for (int i = 0; i < 3 * At::kReals; ++i) {
      values[i % 3][i / 3] = widen(stored[k][i % 3].values[i / 3]);
    }
    apply(at, values[kX], values[kDy], values[kOut]);
    typename At::Stored result;
#pragma unroll
    for (int i = 0; i < At::kReals; ++i) result.values[i] = narrow<T>(values[kX][i]);
    if (pack < packs) at.store(out, result);
  }
}

template <int kParts, int kWidth, int kUnroll, int kRank, int kPacked, bool kReadsDy,
          bool kReadsOut, class T, class Apply>
CK_DEVICE void map_elements(const T* x, const T* dy, T* out, const Walk& walk, Apply apply) {
  const int packs = unsigned(walk.elements) / kWidth;
  const int first = blockIdx.x * blockDim.x * kUnroll + threadIdx.x;
  map_packs<Cursor<T, kParts, kWidth, kRank, kPacked>, kUnroll, kReadsDy, kReadsOut>(
      x, dy, out, walk, first, packs, apply);
  // The first block also takes the elements after the last whole pack, one to a thread.
  if (kWidth > 1 && blockIdx.x == 0) {
    map_packs<Cursor<T, kParts, 1, kRank, kPacked>, 1, kReadsDy, kReadsOut>(
        x, dy, out, walk, packs * kWidth + threadIdx.x, walk.elements, apply);
  }
}

}  // namespace ck
