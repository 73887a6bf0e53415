// out = the activation of another kernel's unrounded results, or dy times its slope there.
// A residual that is not null is added to them first.
// One thread for each kWidth elements. Requires dense arrays in one order, of aligned vectors.
#include "common/fused_activation.cuh"
#include "common/pack.cuh"
#include "common/virtual_block.cuh"

namespace ck {

template <class T, class Accumulator, class Function, bool kRandom, bool kGradient, int kWidth>
CK_KERNEL activate_accumulators(const Accumulator* accumulators, const T* residual, const T* dy,
                                T* out, const uint64* seed_pointer, int64 size, Compute<T> first,
                                Compute<T> second, Stream stream, VirtualBlock vblock) {
  const int64 start = global_thread(vblock) * kWidth;
  if (start >= size) return;
  const FusedActivation<Function, kRandom> activation{{{first, second}}, stream, seed_pointer};
  const auto loaded = load_vector<Pack<Accumulator, kWidth>>(accumulators + start);
  RawPack<T, kWidth> addends{};
  if (residual) addends.load(residual + start);
  Pack<T, kWidth> pack{};
  if (kGradient) pack = load_vector<Pack<T, kWidth>>(dy + start);
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    const Function f = activation.at(start + i);
    const Compute<T> sum = widen(loaded.values[i]), total = ieee_add(sum, widen(addends[i]));
    const Compute<T> z = residual ? total : sum;
    pack.values[i] = narrow<T>(kGradient ? gradient(f, z, widen(pack.values[i])) : f.value(z));
  }
  store_vector(out + start, pack);
}

}  // namespace ck
