// How a reduction over a dense array is divided among blocks and threads.
//
//   slice     the elements that reduce to one result: one or more contiguous runs
//   strip     what a thread iterates along: one slice in a RowMap, or else one pack of columns
//   group     the strips that a block works on side by side
//   tile      one iteration along a group, in which each thread loads a fragment of kItems packs
//   split     one block's share of a group's tiles, as in split-K
//
// A thread map (RowMap, ColumnMap or BandMap) assigns packs to threads:
//   access(tile, item)        where one of this thread's packs lies
//   position(tile, item, i)   the index of that pack's element i within its slice
//   kPositionStep             1 if a pack has consecutive positions, 0 if only one, and else -1
//   index_in_slice()          which this is of the block's threads with the same slices
//   sharer()                  which this is of the block's kSharers threads with the same positions
//   slice(s)                  the slice of this thread's State s, of kSlices
//   all_reduce(states, scratch, publish)
// The last leaves the block's or the cluster's totals in every thread. In each block, one thread
// then calls `publish(index, total)` for each slice or column.
#pragma once
#include "common/divisor.cuh"
#include "common/reduce/warp.cuh"

namespace ck {

struct ReduceParams {
  int64 size;  // Elements in the array.
  int64 strips;
  int64 length;       // Packs in a strip.
  int64 pitch;        // Elements from one run, or row, of a slice to the next.
  Divisor run;        // Elements in a run.
  Divisor row_packs;  // Packs in a run (RowMap), a whole row (ColumnMap) or a band (BandMap).
  Divisor groups;
  Divisor splits;
  int tiles;        // In a split.
  int full_splits;  // A cluster's other blocks have one tile fewer.
  int lookahead;    // Blocks by which kL2Resident's first pass leads its second: at least `splits`.
  int scratch_states;  // How many States of shared memory one `all_reduce` uses.
};

enum ReduceMode {
  // One launch, in which a slice stays on chip between the reduce and the apply pass.
  kInRegisters,
  kInShared,
  kInCluster,
  // One launch and one pass, for an operation whose `apply` does not depend on the reduction.
  kSinglePass,
  // A launch each, for slices that are split across blocks.
  kPartial,
  kCombine,
  kApply,
  // Those three in one launch, a few slices at a time, so that the second read hits the L2 cache.
  kL2Resident,
  // As kInRegisters and kInCluster, but with sums across slices too: see persistent.cuh.
  kPersistent,
  kPersistentCluster
};

constexpr int kMaxClusterBlocks = 8;

struct BlockWork {
  int group;
  int split;
};

CK_DEVICE BlockWork work_of(const ReduceParams& params, int block, bool is_split,
                            bool splits_adjacent) {
  if (!is_split) return {block, 0};
  const Division<int> place = divide(block, splits_adjacent ? params.splits : params.groups);
  return splits_adjacent ? BlockWork{place.quotient, place.remainder}
                         : BlockWork{place.remainder, place.quotient};
}

// A predicated access to one pack. Bit i of `mask` says that its element i belongs to the strip.
template <class Index> struct PackAccess {
  Index offset;
  unsigned mask;
};

}  // namespace ck
