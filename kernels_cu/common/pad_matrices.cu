// Copies a dense batch of matrices to one of another size or type, cropping or padding with zeros.
// One thread per kWidth elements of `dest`, whose size and alignment must be multiples of that.
#include "common/divisor.cuh"
#include "common/pack.cuh"
#include "common/virtual_block.cuh"

namespace ck {

template <class Source, class T, int kWidth>
CK_KERNEL pad_matrices(const Source* source, T* dest, int source_rows, int source_cols,
                       Divisor rows, Divisor cols, int64 size, VirtualBlock vblock) {
  const int64 first = global_thread(vblock) * kWidth;
  if (first >= size) return;
  const auto in_row = divide(first, cols), in_matrix = divide(in_row.quotient, rows);
  int row = in_matrix.remainder, col = in_row.remainder;
  source += in_matrix.quotient * source_rows * source_cols;
  Pack<T, kWidth> pack{};
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    const bool is_inside = row < source_rows && col < source_cols;
    if (is_inside) pack.values[i] = rounded_to<T>(source[int64(row) * source_cols + col]);
    if (++col == cols.value) col = 0, ++row;
    if (row == rows.value) row = 0, source += int64(source_rows) * source_cols;
  }
  store_vector(dest + first, pack);
}

}  // namespace ck
