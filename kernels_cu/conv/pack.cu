// Packs an operand for the implicit GEMM: channels-last, with the channels zero-padded to `pitch`.
//
// The map's columns are the channels. A thread reads kPixels consecutive pixels, which must be
// aligned, from each channel of its pack, and transposes them in registers.
#include "common/gemm/pack_map.cuh"
#include "common/virtual_block.cuh"
#include "conv/store_packed.cuh"

namespace ck {

template <class T, class Index, int kPixels, bool k3xTF32>
CK_KERNEL conv_pack(const T* input, T* packed, const PackMap& map, int64 pitch, int64 small_offset,
                    VirtualBlock vblock) {
  constexpr int kChannels = 16 / sizeof(T);
  if (global_thread(vblock) >= map.shape.size) return;
  const LayoutCoord<5, Index> at(global_thread(vblock), map.shape);
  const Index channels_left = Index(map.cols) - at.offset(map.col);
  if (at.offset(map.col) >= Index(pitch)) return;
  input += at.offset(map.strided);
  packed += at.offset(map.packed);

  RawPack<T, kPixels> rows[kChannels] = {};
#pragma unroll
  for (int c = 0; c < kChannels; ++c) {
    if (c < channels_left) rows[c].load(input + c * map.col_stride);
  }
#pragma unroll
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    Pack<T, kChannels> pack;
#pragma unroll
    for (int c = 0; c < kChannels; ++c) pack.values[c] = rows[c][pixel];
    store_packed<k3xTF32>(packed + pixel * pitch, pack, small_offset);
  }
}

}  // namespace ck
