// Prepares the backward pass's statistics: those of the forward pass, and delta = dy . y.
#include "attention/statistics.cuh"
#include "common/pack.cuh"
#include "common/reduce/warp.cuh"

namespace ck {

// kLanes lanes share a query. There are `padded_queries` in each head, and whole warps of lanes.
template <class T, int kLanes>
CK_KERNEL attention_deltas(const T* y, const T* dy, const Compute<T>* states,
                           Compute<T>* statistics, const AttentionShape& shape,
                           const HeadStrides& y_strides, const HeadStrides& dy_strides,
                           const Divisor& padded_queries) {
  using Real = Compute<T>;
  using State = OnlineSoftmax<Real>;
  constexpr int kPack = 16 / sizeof(T);
  const int64 row = (int64(blockIdx.x) * blockDim.x + threadIdx.x) / kLanes;
  const auto [flat, query] = divide(row, padded_queries);
  const auto [batch, head] = divide(int(flat), shape.heads);
  if (batch >= shape.batch.size) return;

  const int cols = query < shape.queries ? shape.dims[kVo] : 0;
  y += row_offset(y_strides, batch, head, query);
  dy += row_offset(dy_strides, batch, head, query);
  Real delta = 0;
  for (int col = threadIdx.x % kLanes * kPack; col < cols; col += kLanes * kPack) {
    RawPack<T, kPack> a, b;
    a.load(y + col);
    b.load(dy + col);
#pragma unroll
    for (int i = 0; i < kPack; ++i) delta = fma(widen(a[i]), widen(b[i]), delta);
  }
  delta = reduce_lanes<kLanes>(delta, Plus{});
  if (threadIdx.x % kLanes > 0) return;

  const auto* head_states = reinterpret_cast<const State*>(states) + flat * shape.queries;
  const State state = query < shape.queries ? head_states[query] : State{0, 0};
  const bool is_masked = state.total == 0;
  QueryPair<Real>& pair = reinterpret_cast<QueryPair<Real>*>(statistics)[row / 2];
  pair.maximum[row % 2] = state.maximum;
  pair.log2_total[row % 2] = is_masked ? infinity<Real>() : log2(state.total * kWeightUnit<T>);
  pair.delta[row % 2] = is_masked ? 0 : delta * kWeightUnit<T>;
}

}  // namespace ck
