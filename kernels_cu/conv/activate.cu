// out = the activation of a convolution's sums, or else dy times its slope there.
// One thread for each kWidth elements. Requires dense arrays in one order, of whole, aligned packs.
#include "common/fused_activation.cuh"
#include "common/pack.cuh"
#include "common/virtual_block.cuh"

namespace ck {

template <class T, class Sum, class Function, bool kRandom, bool kSlope, int kWidth>
CK_KERNEL conv_activate(const Sum* sums, const T* dy, T* out, const uint64* seed_pointer,
                        int64 size, Compute<T> first, Compute<T> second, Stream stream, VirtualBlock vblock) {
  const int64 start = global_thread(vblock) * kWidth;
  if (start >= size) return;
  const FusedActivation<Function, kRandom> activation{{{first, second}}, stream, seed_pointer};
  const auto z = load_vector<Pack<Sum, kWidth>>(sums + start);
  Pack<T, kWidth> pack{};
  if (kSlope) pack = load_vector<Pack<T, kWidth>>(dy + start);
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    const Function f = activation.at(start + i);
    const Compute<T> sum = widen(z.values[i]);
    pack.values[i] = narrow<T>(kSlope ? gradient(f, sum, widen(pack.values[i])) : f.value(sum));
  }
  store_vector(out + start, pack);
}

}  // namespace ck
