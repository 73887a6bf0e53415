// A gated linear unit, y = a * f(b), or its gradients. A thread takes one vector of y.
//
// All arrays are dense. x and dx are (outer, 2, inner), with a before b, and y is (outer, inner).
// Requires aligned vectors that divide `inner`.
#include "common/divisor.cuh"
#include "common/fused_activation.cuh"
#include "common/pack.cuh"
#include "common/virtual_block.cuh"

namespace ck {

template <class T, class Index, class Function, bool kRandom, bool kGradient, int kWidth>
CK_KERNEL glu(const T* x, const T* dy, T* out, const uint64* seed_pointer, int64 size,
              const Divisor& inner, Compute<T> first, Compute<T> second, Stream stream,
              VirtualBlock vblock) {
  if (global_thread(vblock) * kWidth >= size) return;
  const FusedActivation<Function, kRandom> activation{{{first, second}}, stream, seed_pointer};
  const Index at_y = global_thread(vblock) * kWidth;
  const Index at_a = 2 * at_y - divide(at_y, inner).remainder, at_b = at_a + inner.value;
  RawPack<T, kWidth> a, b, upstream{};
  a.load(x + at_a);
  b.load(x + at_b);
  if constexpr (kGradient) upstream.load(dy + at_y);

  Pack<T, kWidth> gated, db;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    const Function f = activation.at(at_y + i);
    gated.values[i] = narrow<T>(widen(kGradient ? upstream[i] : a[i]) * f.value(widen(b[i])));
    db.values[i] = narrow<T>(gradient(f, widen(b[i]), widen(upstream[i]) * widen(a[i])));
  }
  store_vector(out + (kGradient ? at_a : at_y), gated);
  if constexpr (kGradient) store_vector(out + at_b, db);
}

}  // namespace ck
