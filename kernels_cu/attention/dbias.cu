// The gradient of the bias: dS, added up over the heads and queries that share an element of it.
//
// A block owns one tile of the result, and computes each of its terms in turn.
#include "attention/backward.cuh"
#include "attention/collective.cuh"

namespace ck {

// The query heads, split into the modes that the bias has and those that it is broadcast along.
// The strides give flat_head.
struct HeadModes {
  LayoutShape shape;
  LayoutStrides heads;
};

// From the fastest on, a block is numbered by its key tile, query tile, split and matrix of dbias.
// If the bias has one row, dbias has one query tile, whose rows the host adds up.
struct DbiasParams {
  Divisor key_tiles;
  Divisor query_tiles;
  Divisor splits;
  HeadModes kept;
  HeadModes summed;
  Divisor summed_query_tiles;
  LayoutStrides matrices;
  int64 split_stride;
  int64 query_stride;
  int64 key_stride;
};

CK_DEVICE int head_offset(int index, const HeadModes& modes) {
  return LayoutCoord<5, int>(index, modes.shape).offset(modes.heads);
}

template <class T, class Bias, class Out, class Config, class Features>
CK_KERNEL attention_dbias(const T* q, const T* dy, const T* k, const T* v, const bool* mask,
                          const Bias* bias, const uint64* seed, const Compute<T>* statistics,
                          Out* dbias, const AttentionParams& params,
                          const AttentionScalars<Compute<T>>& scalars, const DbiasParams& sum) {
  using Real = Compute<T>;
  const AttentionShape& shape = params.shape;
  const Operands<T> operands{{q, dy}, {k, v}};
  const Modifiers<Config, Features, Bias> modifiers{mask, bias, seed, params, scalars};
  const auto* pairs = reinterpret_cast<const QueryPair<Real>*>(statistics);
  int matrix = blockIdx.x;
  const int first_key = take_digit(matrix, sum.key_tiles) * Config::kN;
  const int first_query = take_digit(matrix, sum.query_tiles) * Config::kM;
  const int split = take_digit(matrix, sum.splits);

  Fragment<Real, Config::kN> sums = {};
  const int terms = sum.summed.shape.size * sum.summed_query_tiles.value;
#pragma unroll 1
  for (int term = split; term < terms; term += sum.splits.value) {
    const auto [other, query_tile] = divide(term, sum.summed_query_tiles);
    const auto [batch, head] =
        divide(head_offset(matrix, sum.kept) + head_offset(other, sum.summed), shape.heads);
    const int first_row = first_query + query_tile * Config::kM;
    if (first_key >= first_row + Config::kM + shape.diagonal) continue;
    const Step step{divide(head, shape.group).quotient, first_key};
    const WorkTile<Config> work{batch, head, first_row, 0, step, first_key + Config::kN, 1};

    __syncthreads();
    auto collective = make_collective(operands, params, work);
    collective.acquire(step);
    Fragment<Real, Config::kN> p, ds;
    logit_gradients(p, ds, collective, {pairs, params, work}, modifiers, work, step);
#pragma unroll
    for (int i = 0; i < Config::kN / 2; ++i) sums[i] += ds[i];
  }

  dbias += split * sum.split_stride + first_query * sum.query_stride + first_key * sum.key_stride +
           LayoutCoord<5, int64>(matrix, sum.kept.shape).offset(sum.matrices);
  for_each_logit<Config::kN, 1>(
      dbias, sum.query_stride, sum.key_stride, shape.queries - first_query, shape.keys - first_key,
      [&](int i, Out* address) { *address = narrow<Out>(sums[i]); });
}

}  // namespace ck
