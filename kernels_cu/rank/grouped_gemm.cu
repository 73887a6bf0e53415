// Rank attention as a grouped GEMM with a gathered A. A thread block owns one M tile of
// bucket_rows.cu's `row_order` and one N tile, and loops over the peer ranks that its rows list.
// The accumulators stay in registers, so each pair costs one read of a row, and the result is
// written once.
//
// dx of a symmetric table is the same GEMM with each weight block transposed. For any other table
// this kernel writes zeros, and clears the `sync_counters` of dx_scatter.cu, which does the work.
#include "common/reduce/warp.cuh"
#include "rank/gather_mainloop.cuh"
#include "rank/symmetry.cuh"

namespace ck {

// A tile takes its pairs in passes. One pass covers 32 peer ranks, and one occurrence of each rank
// in a row. So there is a single pass unless R exceeds 32 or a row repeats a rank.
struct RankPass {
  int first_rank;
  int occurrence;
};

// The peer ranks that some rows list in a pass, and whether any has a later occurrence.
struct ListedRanks {
  unsigned mask;
  bool has_repeats;
};

// Sets peers[i * kM] to the row's peer of rank first_rank + i in this pass. Negative means none.
template <int kM, class Entry>
CK_DEVICE ListedRanks list_peers(const Table<Entry>& table, int row, RankPass pass, int* peers) {
  // An entry counts up to -1 as it skips the occurrences that earlier passes took.
#pragma unroll 1
  for (int i = 0; i < min(table.ranks(), 32); ++i) peers[i * kM] = -1 - pass.occurrence;
  ListedRanks listed{};
  unrolled_for<4>(
      0, row < 0 ? 0 : table.ranks(), 1, [&](int k) { return table.pair(row, k); },
      [&](int, const Pair& pair) {
        const unsigned i = pair.peer_rank - pass.first_rank;
        if (!pair.is_present || i >= 32) return;
        const int entry = peers[i * kM];
        listed.has_repeats |= entry >= 0;
        listed.mask |= unsigned(entry == -1) << i;
        if (entry < 0) peers[i * kM] = entry == -1 ? pair.peer : entry + 1;
      });
  return listed;
}

// Chunks of rows are rasterized in bands that fit in L2. Within a band, every chunk's first tile
// comes before any second one, so the longest tiles start first and spread evenly over the SMs.
struct BandSchedule {
  Divisor n_tiles;
  Divisor band_tiles;
  int band_chunks;
  int chunk_tiles;
  int chunks;
};

CK_DEVICE int scheduled_m_tile(const BandSchedule& schedule, int index) {
  const auto [band, in_band] = divide(index, schedule.band_tiles);
  const int first = band * schedule.band_chunks;
  const unsigned chunks = min(schedule.band_chunks, schedule.chunks - first);
  return (first + in_band % chunks) * schedule.chunk_tiles + in_band / chunks;
}

template <class T, class Entry, class Config, bool kBackward>
CK_KERNEL rank_grouped_gemm(const T* a, const T* param, T* result, const Entry* entries,
                            const int* row_order, const int* asymmetry_flags, int* sync_counters,
                            TableLayout layout, ShapeKN shape, BandSchedule schedule,
                            int flag_count, VirtualBlock vblock) {
  constexpr int kM = Config::kM;
  static_assert(kM % 32 == 0 && kM <= Config::kThreads);
  const GatherMainloop<Config, kBackward> mainloop{a, param, shape};
  using Stage = typename decltype(mainloop)::Stage;
  struct Shared {
    Stage stages[Config::kStages];
    int rows[kM];
    ListedRanks listed_by_warp[kM / 32];
  };
  auto& shared = *static_cast<Shared*>(dynamic_shared_memory());
  auto* peers = reinterpret_cast<int(*)[kM]>(&shared + 1);
  const Table<Entry> table{entries, layout};
  const auto tile = divide(vblock.index, schedule.n_tiles);
  const int ranks = table.ranks(), n = tile.remainder * Config::kN;
  row_order += int64(scheduled_m_tile(schedule, tile.quotient)) * kM;

  const int first_row = row_order[0], row = row_order[threadIdx.x % kM];
  const bool has_work = !kBackward || is_symmetric(asymmetry_flags, flag_count);
  if (kBackward && global_thread(vblock) < 2) sync_counters[threadIdx.x] = 0;
  if (first_row < 0) return;
  const int own_rank = table.pair(first_row, 0).own_rank;

  Accumulators<Config> accumulators;
  for (RankPass pass{}; pass.first_rank < ranks;) {
    if (threadIdx.x < kM) {
      ListedRanks listed = list_peers<kM>(table, has_work ? row : -1, pass, peers[0] + threadIdx.x);
      listed.mask = reduce_lanes<32>(listed.mask, BitwiseOr{});
      listed.has_repeats = __any_sync(~0u, listed.has_repeats);
      if (threadIdx.x % 32 == 0) shared.listed_by_warp[threadIdx.x / 32] = listed;
      shared.rows[threadIdx.x] = row;
    }
    __syncthreads();
    ListedRanks listed{};
    for (const ListedRanks& more : shared.listed_by_warp) {
      listed.mask |= more.mask;
      listed.has_repeats |= more.has_repeats;
    }

    // One pipeline runs across all the pass's weight blocks.
    auto pipeline =
        start_pipeline(shared.stages, [&, pending = listed.mask, k = 0](Stage& stage) mutable {
          if (!pending) return;
          const int i = __ffs(pending) - 1, rank = pass.first_rank + i;
          const int weight_block = kBackward ? rank * ranks + own_rank : own_rank * ranks + rank;
          mainloop.load(stage, [=](int m) { return peers[i][m]; }, weight_block, k, n);
          if ((k += Config::kK) >= shape.k) k = 0, pending &= pending - 1;
        });
    for (unsigned pending = listed.mask; pending; pending &= pending - 1) {
      const auto has_peer = [&](int m) { return peers[__ffs(pending) - 1][m] >= 0; };
      mainloop.mma(accumulators, pipeline, has_peer);
    }
    pass.first_rank += listed.has_repeats ? 0 : 32;
    pass.occurrence = listed.has_repeats ? pass.occurrence + 1 : 0;
    if (pass.first_rank < ranks) __syncthreads();
  }
  accumulators.scatter(Matrix<T>{result, shape.n}, n, [&](int m) { return shared.rows[m]; });
}

}  // namespace ck
