// y[outer, item, :] = x[outer, indices[item], :], or 0 for an index out of range.
//
// With kReduce other than kSum, this is the gradient of that scatter: x is its dy, and `saved` is
// what it wrote. y is dense. Requires aligned vectors that divide a row.
#include "indexing/indices.cuh"

namespace ck {

// Sizes and the strides of x count vectors. The grid goes through y one slab of columns at a time,
// so that the rows that are read more than once are still in the L2 cache.
struct GatherLayout {
  int64 size;
  Divisor slab_vectors;
  Divisor items;
  Divisor slabs;
  int64 rows;
  int64 outer_stride;
  int64 row_stride;
  int64 vector_stride;
};

// A thread takes kUnroll vectors of y, a block's width apart.
template <class T, class Entry, class Index, int kReduce, int kWidth, int kUnroll>
CK_KERNEL gather(const T* x, const Entry* indices, const int* saved, T* y,
                 const GatherLayout& layout) {
  using Vector = Pack<T, kWidth>;
  const Index first = Index(blockIdx.x) * blockDim.x * kUnroll + threadIdx.x;
  Index items[kUnroll], places[kUnroll];
  int64 rows[kUnroll], sources[kUnroll];
#pragma unroll
  for (int k = 0; k < kUnroll; ++k) {
    Index rest = min(Index(first + k * blockDim.x), Index(layout.size - 1));
    const Index width = layout.slab_vectors.value, in_slab = take_digit(rest, layout.slab_vectors);
    items[k] = take_digit(rest, layout.items);
    const Index vector = take_digit(rest, layout.slabs) * width + in_slab;
    places[k] = (rest * Index(layout.items.value) + items[k]) * Index(layout.slabs.value) * width;
    places[k] += vector;
    rows[k] = row_named(indices[items[k]], layout.rows);
    sources[k] =
        rest * layout.outer_stride + rows[k] * layout.row_stride + vector * layout.vector_stride;
  }
  RawPack<T, kWidth> loaded[kUnroll] = {};
#pragma unroll
  for (int k = 0; k < kUnroll; ++k) {
    if (rows[k] >= 0) loaded[k].fetch(x + sources[k] * kWidth);
  }
#pragma unroll
  for (int k = 0; k < kUnroll; ++k) {
    Vector vector;
    memcpy(&vector, loaded[k].words, sizeof vector);
    if constexpr (kReduce != kSum) {
#pragma unroll
      for (int i = 0; i < kWidth && rows[k] >= 0; ++i) {
        T& value = vector.values[i];
        if (kReduce == kMean) {
          value = narrow<T>(widen(value) / (saved[rows[k] + 1] - saved[rows[k]]));
        } else if (saved[sources[k] * kWidth + i] != items[k]) {
          value = {};
        }
      }
    }
    // Streaming stores leave the L2 cache to x, whose rows may be read many times.
    if (first + k * blockDim.x < layout.size) store_vector<true>(y + places[k] * kWidth, vector);
  }
}

}  // namespace ck
