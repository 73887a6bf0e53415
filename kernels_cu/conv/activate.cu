// out = the activation of a convolution's sums, or else dy times its slope there.
// One thread for each kWidth elements. Requires dense arrays in one order, of whole, aligned packs.
#include "common/fused_activation.cuh"
#include "common/pack.cuh"
#include "common/role.cuh"

namespace ck {

template <class T, class Sum, class Function, bool kRandom, bool kSlope, int kWidth>
CK_KERNEL conv_activate(const Sum* sums, const T* dy, T* out, const uint64* seed_pointer,
                        int64 size, Compute<T> first, Compute<T> second, Stream stream, Role role) {
  const int64 start = thread_in(role) * kWidth;
  if (start >= size) return;
  const FusedActivation<Function, kRandom> activation{{{first, second}}, stream, seed_pointer};
  const auto z = load_whole<Pack<Sum, kWidth>>(sums + start);
  Pack<T, kWidth> pack{};
  if (kSlope) pack = load_whole<Pack<T, kWidth>>(dy + start);
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    const Function f = activation.at(start + i);
    const Compute<T> sum = widen(z.values[i]);
    pack.values[i] = narrow<T>(kSlope ? gradient(f, sum, widen(pack.values[i])) : f.value(sum));
  }
  store_whole(out + start, pack);
}

}  // namespace ck
