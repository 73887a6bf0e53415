// Deals a table's rows into tiles whose rows need the same blocks of weights.
// Each block sorts one chunk of rows, so that a tile's peers stay close in memory. A tile has one
// own rank, and rows with like sets of peer ranks are neighbours. High ranks, whose page views are
// large, come first, and rows without pairs last.
// The order of equal rows varies from run to run, which changes no result.
//
// `order` gets `chunk_places` row numbers for each chunk, with -1 where a tile is not full.
// Requires blocks of 1024 threads, and a power of two for `tile_rows`.
#include "common/reduce/warp.cuh"
#include "rank/table.cuh"

namespace ck {

// A set of peer ranks is a word, with several ranks to a bit if there are more than 32.
CK_DEVICE unsigned bit_of(int rank, int ranks) {
  return 1u << (rank >> (32 - __clz((ranks - 1) / 32)));
}

// One of 32: the set itself while that fits, or else its highest rank, which is all that sets one
// page view apart from another. Large sets come first, so that a part of a tile has little to do.
CK_DEVICE int level_of(unsigned set, int ranks) { return ranks <= 5 ? 31 - set : __clz(set | 1); }

template <class Cell, int kChunk>
CK_KERNEL rank_group_rows(const Cell* cells, int* order, TableForm form, int tile_rows,
                          int chunk_places, VirtualBlock vblock) {
  constexpr int kThreads = 1024, kItems = kChunk / kThreads;
  struct Shared {
    unsigned sets[kChunk];
    int own_ranks[kChunk];
  };
  struct Group {
    // First how many rows each level has, and then where it starts in the group.
    int levels[32];
    int places;
  };
  auto& shared = *static_cast<Shared*>(dynamic_shared_memory());
  Group* groups = reinterpret_cast<Group*>(&shared + 1);
  const Table<Cell> table{cells, form};
  const int ranks = table.ranks(), first = vblock.index * kChunk, lane = threadIdx.x % 32;
  const int rows = min(kChunk, table.rows() - first);
  order += int64(vblock.index) * chunk_places;

  for (int n = 0; n < kItems; ++n) shared.sets[n * kThreads + threadIdx.x] = 0;
#pragma unroll 1
  for (int group = threadIdx.x / 32; group <= ranks; group += 32) groups[group].levels[lane] = 0;
#pragma unroll 1
  for (int i = threadIdx.x; i < chunk_places; i += kThreads) order[i] = -1;
  __syncthreads();

  block_strided_for(
      rows * ranks, [&](int i) { return table.pair(first * ranks + i); },
      [&](int i, const Pair& pair) {
        const int row = pair.row - first;
        if (i == row * ranks) shared.own_ranks[row] = pair.own_rank;
        if (pair.is_present) atomicOr(&shared.sets[row], bit_of(pair.peer_rank, ranks));
      });
  __syncthreads();

  int own_groups[kItems], levels[kItems], places[kItems];
#pragma unroll
  for (int n = 0; n < kItems; ++n) {
    const int row = n * kThreads + threadIdx.x;
    if (row >= rows) break;
    own_groups[n] = shared.sets[row] ? ranks - 1 - shared.own_ranks[row] : ranks;
    levels[n] = level_of(shared.sets[row], ranks);
    places[n] = atomicAdd(&groups[own_groups[n]].levels[levels[n]], 1);
  }
  __syncthreads();

#pragma unroll 1
  for (int group = threadIdx.x / 32; group <= ranks; group += 32) {
    const LaneSums sums = scan_lanes(groups[group].levels[lane]);
    groups[group].levels[lane] = sums.below;
    if (lane == 0) groups[group].places = (sums.total + tile_rows - 1) & -tile_rows;
  }
  __syncthreads();

#pragma unroll
  for (int n = 0; n < kItems; ++n) {
    const int row = n * kThreads + threadIdx.x;
    if (row >= rows) break;
    int place = groups[own_groups[n]].levels[levels[n]] + places[n];
#pragma unroll 1
    for (int group = 0; group < own_groups[n]; ++group) place += groups[group].places;
    order[place] = first + row;
  }
}

}  // namespace ck
