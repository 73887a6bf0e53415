// Copies an array to the layout that the implicit GEMM reads, with zeros in the added channels.
//
// A thread reads kPixels neighbouring elements of each channel in a pack, and transposes them in
// registers. They must be aligned. `pitch` is the number of channels in `dest`.
#include "conv/relayout.cuh"

namespace ck {

template <class T, class Index, int kPixels, bool kSplits>
CK_KERNEL conv_pack(const T* source, T* dest, const Relayout& walk, int64 pitch,
                    int64 low_offset, VirtualBlock vblock) {
  constexpr int kChannels = 16 / sizeof(T);
  if (global_thread(vblock) >= walk.radix.count) return;
  const Digits<5, Index> at(global_thread(vblock), walk.radix);
  const Index channels_left = Index(walk.channels) - at[walk.channel];
  if (at[walk.channel] >= Index(pitch)) return;
  source += at[walk.strided];
  dest += at[walk.packed];

  RawPack<T, kPixels> rows[kChannels] = {};
#pragma unroll
  for (int c = 0; c < kChannels; ++c) {
    if (c < channels_left) rows[c].load(source + c * walk.channel_stride);
  }
#pragma unroll
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    Pack<T, kChannels> pack;
#pragma unroll
    for (int c = 0; c < kChannels; ++c) pack.values[c] = rows[c][pixel];
    store_packed<kSplits>(dest + pixel * pitch, pack, low_offset);
  }
}

}  // namespace ck
