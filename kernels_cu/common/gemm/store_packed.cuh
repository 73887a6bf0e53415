// The store of the kernels that pack a GEMM's operands.
#pragma once
#include "common/gemm/tf32.cuh"
#include "common/pack.cuh"

namespace ck {

// With k3xTF32, it stores the big parts of float32, and the small ones `small_offset` further on.
template <bool k3xTF32, class T, int kCount>
CK_DEVICE void store_packed(T* packed, const Pack<T, kCount>& pack, int64 small_offset) {
  auto big = RawPack<T, kCount>::of(pack);
  if constexpr (k3xTF32) {
    RawPack<T, kCount> small;
#pragma unroll
    for (int i = 0; i < kCount; ++i) small.words[i] = split_3xtf32(big.words[i]);
    small.store(packed + small_offset);
  }
  big.store(packed);
}

}  // namespace ck
