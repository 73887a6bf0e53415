// Prepares the backward pass's statistics: those of the forward pass, and delta = dy . y.
#include "attention/statistics.cuh"
#include "common/pack.cuh"
#include "common/reduce/warp.cuh"

namespace ck {

// kLanes lanes share a query, and take kPacks packs each. There are `padded_queries` in each head,
// and whole warps of lanes.
template <class T, int kLanes, int kPacks>
CK_KERNEL attention_deltas(const T* y, const T* dy, const Compute<T>* states,
                           Compute<T>* statistics, const AttentionShape& shape,
                           const HeadStrides& y_strides, const HeadStrides& dy_strides,
                           const Divisor& padded_queries, Compute<T> scale_log2) {
  using Real = Compute<T>;
  using State = OnlineSoftmax<Real>;
  constexpr int kPack = 16 / sizeof(T);
  const int64 row = (int64(blockIdx.x) * blockDim.x + threadIdx.x) / kLanes;
  const auto [flat, query] = divide(row, padded_queries);
  const auto [batch, head] = divide(int(flat), shape.heads);
  if (batch >= shape.batch.size) return;

  const bool is_query = query < shape.queries;
  const auto* head_states = reinterpret_cast<const State*>(states) + flat * shape.queries;
  const State state = is_query ? head_states[query] : State{0, 0};
  y = opaque(y + row_offset(y_strides, batch, head, query));
  dy = opaque(dy + row_offset(dy_strides, batch, head, query));
  RawPack<T, kPack> a[kPacks] = {}, b[kPacks] = {};
#pragma unroll
  for (int n = 0; n < kPacks; ++n) {
    const int col = (n * kLanes + threadIdx.x % kLanes) * kPack;
    if (is_query && col < shape.dims[kVo]) a[n].load(y + col), b[n].load(dy + col);
  }
  Real delta = 0;
#pragma unroll
  for (int i = 0; i < kPacks * kPack; ++i) {
    delta = fma(widen(a[i / kPack][i % kPack]), widen(b[i / kPack][i % kPack]), delta);
  }
  delta = reduce_lanes<kLanes>(delta, Plus{});
  if (threadIdx.x % kLanes > 0) return;

  const bool is_masked = state.total == 0;
  const auto exponent =
      Exponent<T>::of(state.maximum, scale_log2, -log2(state.total * kWeightUnit<T>));
  QueryPair<Real>& pair = reinterpret_cast<QueryPair<Real>*>(statistics)[row / 2];
  pair.shift[row % 2] = is_masked ? 0 : exponent.shift;
  pair.offset[row % 2] = is_masked ? -infinity<Real>() : exponent.offset;
  pair.delta[row % 2] = is_masked ? 0 : delta * kWeightUnit<T>;
}

}  // namespace ck
