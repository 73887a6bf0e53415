// dparam[block] = the sum of x[peer]^T dy[row] over the block's pairs, from the slots in order of
// block. A block of weights is cut into pieces in proportion to its pairs, so that skew costs
// nothing. The first kernel multiplies each piece, and the second adds them up in order.
#include "common/gemm/sm80/accumulators.cuh"
#include "common/gemm/sm80/pipeline.cuh"
#include "common/sort/keys.cuh"
#include "rank/runs.cuh"
#include "rank/table.cuh"

namespace ck {

// Every block of weights gets one piece, and they share at most `extra` more.
struct Cutting {
  int blocks;
  int extra;
  int least_length;
};

struct Pieces {
  const int* starts;
  int length;

  CK_DEVICE Pieces(const int* starts, Cutting cutting)
      : starts(starts),
        length(max(starts[cutting.blocks] / (cutting.extra + 1) + 1, cutting.least_length)) {}

  CK_DEVICE int first_of(int block) const { return block + starts[block] / length; }
};

// One thread block for each piece and tile of D x O.
template <class T, class Cell, class Config>
CK_KERNEL rank_multiply_pieces(const T* x, const T* dy, Compute<T>* partials, const Cell* cells,
                               const int* by_block, const int* starts, TableForm form,
                               Cutting cutting, Divisor tiles, Divisor col_tiles, int features,
                               int outputs, VirtualBlock vblock) {
  constexpr int kThreads = Config::kThreads, kDepth = Config::kK, kBatch = 1024;
  using Stage = Sm80Stage<Config, false, false>;
  struct Shared {
    Stage stages[Config::kStages];
    int peers[kBatch];
    int rows[kBatch];
  };
  auto& shared = *static_cast<Shared*>(dynamic_shared_memory());
  const Table<Cell> table{cells, form};
  const auto place = divide(vblock.index, tiles);
  const auto corner = divide(place.remainder, col_tiles);
  const int piece = place.quotient;
  const int first_row = corner.quotient * Config::kM;
  const int first_col = corner.remainder * Config::kN;

  const Pieces pieces(starts, cutting);
  if (piece >= pieces.first_of(cutting.blocks)) return;
  int block = 0;
  for (int above = cutting.blocks; above - block > 1;) {
    const int middle = (block + above) / 2;
    (pieces.first_of(middle) <= piece ? block : above) = middle;
  }
  const int stop = starts[block + 1];
  const int siblings = pieces.first_of(block + 1) - pieces.first_of(block);
  const int length = ceil_div(ceil_div(stop - starts[block], siblings), kDepth) * kDepth;
  const int begin = starts[block] + (piece - pieces.first_of(block)) * length;
  const int end = min(begin + length, stop);

  Accumulators<Config> sums;
  for (int first = begin; first < end; first += kBatch) {
    const int count = min(kBatch, end - first);
    block_strided_for(
        ceil_div(count, kDepth) * kDepth,
        [&](int i) { return table.pair(ItemList{by_block}[first + min(i, count - 1)]); },
        [&](int i, const Pair& pair) {
          shared.peers[i] = i < count ? pair.peer : -1;
          shared.rows[i] = i < count ? pair.row : -1;
        });
    __syncthreads();
    auto pipeline = start_pipeline(shared.stages, [&, k = 0](Stage& stage) mutable {
      if (k >= count) return;
      const auto peer_of = [&](int r) { return shared.peers[k + r]; };
      const auto row_of = [&](int r) { return shared.rows[k + r]; };
      stage.a.template gather<kThreads, true>({x, features}, first_row, peer_of);
      stage.b.template gather<kThreads>({dy, outputs}, first_col, row_of);
      k += kDepth;
    });
#pragma unroll 1
    for (int k = 0; k < count; k += kDepth) sums.accumulate(pipeline.next());
    __syncthreads();
  }
  const Matrix<Compute<T>> partial{partials + int64(piece) * features * outputs, outputs,
                                   unsigned(features)};
  sums.scatter(partial, first_col, [=](int r) { return first_row + r; });
}

// One thread for each 16 bytes of a piece.
template <class T>
CK_KERNEL rank_sum_pieces(const Compute<T>* partials, T* dparam, const int* starts, Cutting cutting,
                          Divisor packs, VirtualBlock vblock) {
  constexpr int kWidth = 16 / sizeof(Compute<T>);
  using Partial = RawPack<Compute<T>, kWidth>;
  const Pieces pieces(starts, cutting);
  const int64 size = packs.value * kWidth;
  for (int64 i = global_thread(vblock); i < cutting.blocks * packs.value; i += grid_threads(vblock)) {
    const auto place = divide(i, packs);
    const Compute<T>* column = partials + place.remainder * kWidth;
    RowSum<Compute<T>, kWidth> sum;
    unrolled_for<8>(
        pieces.first_of(place.quotient), pieces.first_of(place.quotient + 1), 1,
        [&](int piece) { return load_vector<Partial>(column + piece * size); },
        [&](int, const Partial& partial) { sum.add(partial); });
    sum.store(dparam + i * kWidth);
  }
}

}  // namespace ck
