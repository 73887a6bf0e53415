// What a fused relu's gradient needs of its result: two bits an element, for y > 0 and for NaN.
//
// A thread has one word of the ReluMask. Requires dense arrays in one order. With kAligned they are
// whole, aligned vectors.
#include "common/pack.cuh"
#include "common/slopes.cuh"

namespace ck {

// Without kApply, `source` is y and the mask is written. With it, dest = source * the slope.
template <class T, bool kAligned, bool kApply>
CK_KERNEL relu_mask(const T* source, T* dest, int* mask, int64 size) {
  using Mask = ReluMask<T>;
  constexpr int kThreads = Mask::kThreads, kWidth = Mask::kWidth, kVectors = Mask::kVectors;
  const int64 word = int64(blockIdx.x) * kThreads + threadIdx.x;
  const int64 first = (int64(blockIdx.x) * kVectors * kThreads + threadIdx.x) * kWidth;
  RawPack<T, kWidth> loaded[kVectors] = {};
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    const int64 start = first + v * kThreads * kWidth;
    if constexpr (kAligned) {
      if (start < size) loaded[v].load(source + start);
    } else {
      Pack<T, kWidth> pack{};
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        if (start + i < size) pack.values[i] = source[start + i];
      }
      loaded[v] = RawPack<T, kWidth>::of(pack);
    }
  }

  unsigned codes = kApply ? mask[word] : 0;
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    const int64 start = first + v * kThreads * kWidth;
    Pack<T, kWidth> pack;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const int shift = 2 * (v * kWidth + i);
      const Compute<T> value = widen(loaded[v][i]);
      if constexpr (kApply) {
        pack.values[i] = narrow<T>(through_relu(codes >> shift & 3, value));
        if (!kAligned && start + i < size) dest[start + i] = pack.values[i];
      } else {
        codes |= relu_code(value) << shift;
      }
    }
    if (kApply && kAligned && start < size) store_vector(dest + start, pack);
  }
  if (!kApply) mask[word] = codes;
}

}  // namespace ck
