// Packs a GEMM's operand: row-major, rounded to T, and with its rows zero-padded to `pitch`.
//
// A thread writes one pack of each of kRows consecutive rows. With several, the source is
// column-major and aligned, and the thread transposes in registers.
#include "common/gemm/pack_map.cuh"
#include "common/gemm/store_packed.cuh"
#include "common/virtual_block.cuh"

namespace ck {

template <class Source, class T, class Index, int kRows, bool k3xTF32>
CK_KERNEL pack_operand(const Source* source, T* packed, const PackMap& map, int64 pitch,
                       int64 small_offset, VirtualBlock vblock) {
  constexpr int kCols = 16 / sizeof(T);
  if (global_thread(vblock) >= map.shape.size) return;
  const LayoutCoord<5, Index> at(global_thread(vblock), map.shape);
  const Index cols_left = Index(map.cols) - at.offset(map.col);
  if (at.offset(map.col) >= Index(pitch)) return;
  source += at.offset(map.strided);
  packed += at.offset(map.packed);

  RawPack<Source, kRows> columns[kCols] = {};
#pragma unroll
  for (int c = 0; c < kCols; ++c) {
    if (c < cols_left) columns[c].load(source + c * map.col_stride);
  }
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    Pack<T, kCols> pack;
#pragma unroll
    for (int c = 0; c < kCols; ++c) pack.values[c] = rounded_to<T>(columns[c][row]);
    store_packed<k3xTF32>(packed + row * pitch, pack, small_offset);
  }
}

}  // namespace ck
