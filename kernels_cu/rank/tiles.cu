// Rank attention: a tile of rows keeps its sums in registers while it goes through the peer ranks
// that it lists. One read of a row for each pair, and one write of the result.
// A block has one tile of group.cu's `order`, and one tile of the result's columns.
//
// dx of a mirrored table is the same with each block of weights transposed. For any other table
// this writes zeros, and clears the `counters` of scatter.cu, which does the work.
#include "common/reduce/warp.cuh"
#include "rank/mirrors.cuh"
#include "rank/operands.cuh"

namespace ck {

// A tile takes its pairs in rounds. Each has at most one for every row and each of 32 peer ranks,
// so there is only one round unless ranks repeat or R is larger.
struct Round {
  int first_rank;
  int repeat;
};

// What some rows have in a round.
struct Needs {
  unsigned ranks;
  bool has_repeats;
};

// Lists one row's peers, by rank and kRows apart. A negative cell has none.
template <int kRows, class Cell>
CK_DEVICE Needs list_peers(const Table<Cell>& table, int row, Round round, int* peers) {
  // Until it is -1, a cell counts off the pairs that earlier rounds took.
#pragma unroll 1
  for (int i = 0; i < min(table.ranks(), 32); ++i) peers[i * kRows] = -1 - round.repeat;
  Needs needs{};
  unrolled_for<4>(
      0, row < 0 ? 0 : table.ranks(), 1, [&](int k) { return table.pair(row, k); },
      [&](int, const Pair& pair) {
        const unsigned i = pair.peer_rank - round.first_rank;
        if (!pair.is_present || i >= 32) return;
        const int cell = peers[i * kRows];
        needs.has_repeats |= cell >= 0;
        needs.ranks |= unsigned(cell == -1) << i;
        if (cell < 0) peers[i * kRows] = cell == -1 ? pair.peer : cell + 1;
      });
  return needs;
}

// Chunks are taken in bands that fit in L2. A band's first tiles all start before its second ones,
// so the long tiles start early and the multiprocessors get like shares of them.
struct TileSchedule {
  Divisor col_tiles;
  Divisor band_tiles;
  int band_chunks;
  int chunk_tiles;
  int chunks;
};

CK_DEVICE int scheduled_tile(const TileSchedule& schedule, int turn) {
  const auto place = divide(turn, schedule.band_tiles);
  const int first = place.quotient * schedule.band_chunks;
  const unsigned chunks = min(schedule.band_chunks, schedule.chunks - first);
  return (first + place.remainder % chunks) * schedule.chunk_tiles + place.remainder / chunks;
}

template <class T, class Cell, class Config, bool kBackward>
CK_KERNEL rank_multiply_tiles(const T* source, const T* param, T* result, const Cell* cells,
                              const int* order, const int* flags, int* counters, TableForm form,
                              RowLengths lengths, TileSchedule schedule, int flag_count,
                              VirtualBlock vblock) {
  constexpr int kRows = Config::kM;
  static_assert(kRows % 32 == 0 && kRows <= Config::kThreads);
  const Operands<Config, kBackward> operands{source, param, lengths};
  using Stage = typename decltype(operands)::Stage;
  struct Shared {
    Stage stages[Config::kStages];
    int rows[kRows];
    Needs of_warps[kRows / 32];
  };
  auto& shared = *static_cast<Shared*>(dynamic_shared_memory());
  auto* peers = reinterpret_cast<int(*)[kRows]>(&shared + 1);
  const Table<Cell> table{cells, form};
  const auto place = divide(vblock.index, schedule.col_tiles);
  const int ranks = table.ranks(), col = place.remainder * Config::kN;
  order += int64(scheduled_tile(schedule, place.quotient)) * kRows;

  const int leader = order[0], row = order[threadIdx.x % kRows];
  const bool has_work = !kBackward || is_mirrored(flags, flag_count);
  if (kBackward && global_thread(vblock) < 2) counters[threadIdx.x] = 0;
  if (leader < 0) return;
  const int own_rank = table.pair(leader, 0).own_rank;

  Accumulators<Config> sums;
  for (Round round{}; round.first_rank < ranks;) {
    if (threadIdx.x < kRows) {
      Needs needs = list_peers<kRows>(table, has_work ? row : -1, round, peers[0] + threadIdx.x);
      needs.ranks = reduce_lanes<32>(needs.ranks, BitwiseOr{});
      needs.has_repeats = __any_sync(~0u, needs.has_repeats);
      if (threadIdx.x % 32 == 0) shared.of_warps[threadIdx.x / 32] = needs;
      shared.rows[threadIdx.x] = row;
    }
    __syncthreads();
    Needs needs{};
    for (const Needs& more : shared.of_warps) {
      needs.ranks |= more.ranks;
      needs.has_repeats |= more.has_repeats;
    }

    auto pipeline =
        start_pipeline(shared.stages, [&, left = needs.ranks, k = 0](Stage& stage) mutable {
          if (!left) return;
          const int i = __ffs(left) - 1, rank = round.first_rank + i;
          const int block = kBackward ? rank * ranks + own_rank : own_rank * ranks + rank;
          operands.fill(stage, [=](int r) { return peers[i][r]; }, block, k, col);
          if ((k += Config::kK) >= lengths.depth) k = 0, left &= left - 1;
        });
    for (unsigned left = needs.ranks; left; left &= left - 1) {
      operands.add_block(sums, pipeline, [&](int r) { return peers[__ffs(left) - 1][r] >= 0; });
    }
    round.first_rank += needs.has_repeats ? 0 : 32;
    round.repeat = needs.has_repeats ? round.repeat + 1 : 0;
    if (round.first_rank < ranks) __syncthreads();
  }
  sums.scatter(Matrix<T>{result, lengths.cols}, col, [&](int r) { return shared.rows[r]; });
}

}  // namespace ck
