// A walk over an array of any strides and over its twin, whose channels are last and whole packs.
// A thread takes one pack of the twin. _ops/conv/cuda/relayout.py orders them to suit both arrays.
#pragma once
#include "common/gemm/tf32.cuh"
#include "common/pack.cuh"
#include "common/radix.cuh"
#include "common/virtual_block.cuh"

namespace ck {

// `channel` is the first of a pack. In a ragged walk it may lie past `channels`.
struct Relayout {
  Radix radix;
  Linear strided;
  Linear packed;
  Linear channel;
  int64 channels;
  int64 channel_stride;
};

// With kSplits, it stores the high parts of float32, and their low parts further on.
template <bool kSplits, class T, int kCount>
CK_DEVICE void store_packed(T* dest, const Pack<T, kCount>& pack, int64 low_offset) {
  auto high = RawPack<T, kCount>::of(pack);
  if constexpr (kSplits) {
    RawPack<T, kCount> low;
#pragma unroll
    for (int i = 0; i < kCount; ++i) low.words[i] = split_3xtf32(high.words[i]);
    low.store(dest + low_offset);
  }
  high.store(dest);
}

}  // namespace ck
