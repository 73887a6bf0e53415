// Combines the results of a forward pass whose keys were split across blocks (split-KV).
#include "attention/statistics.cuh"
#include "common/pack.cuh"

namespace ck {

// `partials` is (splits, rows, dim), and `partial_states` (splits, rows). kLanes lanes share one
// pack of y, and take every kLanes-th split. `states` may be null.
template <class T, int kLanes>
CK_KERNEL attention_combine(const Compute<T>* partials, const Compute<T>* partial_states, T* y,
                            Compute<T>* states, const AttentionShape& shape,
                            const HeadStrides& y_strides, int rows, int splits,
                            Compute<T> scale_log2) {
  using Real = Compute<T>;
  using State = OnlineSoftmax<Real>;
  constexpr int kPack = 16 / sizeof(Real);
  const int dim = shape.dims[kVo], thread = blockIdx.x * blockDim.x + threadIdx.x;
  const int lane = thread % kLanes, first = thread / kLanes * kPack;
  // Threads past the end stay, for the shuffles.
  const int row = min(first / dim, rows - 1), col = first % dim;
  const State* split_states = reinterpret_cast<const State*>(partial_states) + row;

  State state;
#pragma unroll 4
  for (int split = lane; split < splits; split += kLanes) {
    state.maximum = fmax(state.maximum, split_states[split * rows].maximum);
  }
  state.maximum = reduce_lanes<kLanes>(state.maximum, Maximum{});

  Real sums[kPack] = {};
#pragma unroll 4
  for (int split = lane; split < splits; split += kLanes) {
    const State part = split_states[split * rows];
    const Real weight = part.total * quick_exp2((part.maximum - state.maximum) * scale_log2);
    const auto pack = load_vector<Pack<Real, kPack>>(partials + (split * rows + row) * dim + col);
    state.total += weight;
#pragma unroll
    for (int i = 0; i < kPack; ++i) sums[i] = fma(weight, pack.values[i], sums[i]);
  }
  state.total = reduce_lanes<kLanes>(state.total, Plus{});
  Pack<T, kPack> pack;
#pragma unroll
  for (int i = 0; i < kPack; ++i) {
    const Real sum = reduce_lanes<kLanes>(sums[i], Plus{});
    pack.values[i] = narrow<T>(state.total == 0 ? 0 : sum / state.total);
  }

  if (lane > 0 || first / dim >= rows) return;
  const auto [batch, head] = divide(row / shape.queries, shape.heads);
  store_vector(y + row_offset(y_strides, batch, head, row % shape.queries) + col, pack);
  if (states && col == 0) reinterpret_cast<State*>(states)[row] = state;
}

}  // namespace ck
