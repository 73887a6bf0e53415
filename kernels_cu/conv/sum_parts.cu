// out = function(bias + the sum of `parts` packed twins of `out`), added in a fixed order.
//
// kTeam lanes share the parts of a pack. With kWhole, a pack of `out` is contiguous and aligned.
// With no parts at all, this fills `out` with what its bias alone gives.
#include "common/activations.cuh"
#include "common/reduce/warp.cuh"
#include "conv/relayout.cuh"

namespace ck {

template <class T, class Out, class Index, class Function, int kTeam, bool kWhole>
CK_KERNEL conv_sum_parts(const Compute<T>* partials, const T* bias, Out* out, const Relayout& walk,
                         const Linear& bias_index, int64 bias_stride, int64 parts, int64 part_size,
                         Compute<T> first, Compute<T> second, VirtualBlock vblock) {
  using Real = Compute<T>;
  constexpr int kWidth = 16 / sizeof(Real), kAhead = 4;
  const int member = threadIdx.x % kTeam;
  const int64 index = global_thread(vblock) / kTeam;
  const Digits<5, Index> at(min(index, walk.radix.count - 1), walk.radix);
  const Index channels_left = Index(walk.channels) - at[walk.channel];
  const bool is_there = index < walk.radix.count && channels_left > 0;

  KahanSum<Real> totals[kWidth];
#pragma unroll 2
  for (int64 part = member; is_there && part < parts; part += kAhead * kTeam) {
    RawPack<Real, kWidth> loaded[kAhead] = {};
#pragma unroll
    for (int n = 0; n < kAhead; ++n) {
      const int64 next = part + n * kTeam;
      if (next < parts) loaded[n].load(partials + next * part_size + at[walk.packed]);
    }
#pragma unroll
    for (int c = 0; c < kWidth; ++c) {
      const Real terms[] = {loaded[0][c], loaded[1][c], loaded[2][c], loaded[3][c]};
      totals[c].add(reduce(terms, IeeePlus{}));
    }
  }

  Pack<Out, kWidth> pack;
#pragma unroll
  for (int c = 0; c < kWidth; ++c) {
    Real sum = reduce_lanes<kTeam>(totals[c].total, IeeePlus{});
    if (bias && c < channels_left) sum += widen(bias[at[bias_index] + c * bias_stride]);
    pack.values[c] = narrow<Out>(Function{{first, second}}.value(sum));
  }
  if (!is_there || member > 0) return;
  out += at[walk.strided];
  if constexpr (kWhole) {
    store_vector(out, pack);
  } else {
#pragma unroll
    for (int c = 0; c < kWidth; ++c) {
      if (c < channels_left) out[c * walk.channel_stride] = pack.values[c];
    }
  }
}

}  // namespace ck
