// The body of every reduce-then-apply kernel: it reduces each slice of its inputs, and then maps
// the slice's elements using the result. params.cuh has the terms, and operation.cuh the interface.
//
// A slice that stays on chip costs one read and one write per element. Any other costs a second
// read, which at best hits the L2 cache. Each element is written by the thread that last read it,
// so an output may be the very same view as an input. _blocks/reduce/plan.py chooses the thread map
// and the mode.
#pragma once
#include "common/reduce/band_map.cuh"
#include "common/reduce/column_map.cuh"
#include "common/reduce/l2_scheduler.cuh"
#include "common/reduce/persistent.cuh"
#include "common/reduce/row_map.cuh"
#include "common/reduce/thread_work.cuh"

namespace ck {

struct NoWait {
  CK_DEVICE void operator()() const {}
};

template <int kMode, bool kEvictFirst = false, class Map, class Operation, class Arrays,
          class Wait = NoWait>
CK_DEVICE void run_split(const Operation& operation, const Arrays& arrays, const Map& map,
                         Wait wait_for_coefficients = {}) {
  using Body = ThreadWork<Map, kMode, kEvictFirst, Operation, Arrays>;
  using Index = typename Map::Index;
  const ReduceParams& params = map.params;
  const Index first_tile = Index(map.split) * (kMode == kApply ? params.tiles : 1);
  const Index tile_step = kMode == kInCluster || kMode == kPartial ? params.splits.value : 1;
  const typename Body::Io io{map, arrays.inputs, first_tile, tile_step};
  const bool is_short = kMode == kInCluster && map.split >= params.full_splits;
  Body{operation, arrays, io, params.tiles - is_short}.run(wait_for_coefficients);
}

// Merges each slice's partial states. To the RowMap they are a strip of `length` elements.
template <class Map, class Operation, class Arrays>
CK_DEVICE void combine(const Operation& operation, const Arrays& arrays, const Map& rows) {
  using State = typename Operation::State;
  const auto constants = operation.load_constants(rows.strip);
  const int count = rows.params.length;
  const State* partials = static_cast<State*>(arrays.partials) + int64(rows.strip) * count;
  State states[] = {merge_strided(Map::kThreadsPerSlice, partials, rows.lane_in_slice, count)};
  const auto coefficients = static_cast<typename Operation::Coefficients*>(arrays.coefficients);
  State* scratch = static_cast<State*>(dynamic_shared_memory());
  rows.template all_reduce<false>(states, scratch, [&](int64 slice, State total) {
    if (coefficients) coefficients[slice] = operation.finalize(constants, total);
    operation.write_slice(slice, total);
  });
}

// The same, for the group of a block that has just reduced one of its splits.
template <class Map, class Operation, class Arrays>
CK_DEVICE void combine_group(const Operation& operation, const Arrays& arrays, const Map& map) {
  using State = typename Operation::State;
  State states[Map::kSlices];
#pragma unroll
  for (int s = 0; s < Map::kSlices; ++s) {
    states[s] = map.merge_partials(static_cast<const State*>(arrays.partials), s);
  }
  const auto coefficients = static_cast<typename Operation::Coefficients*>(arrays.coefficients);
  State* scratch = static_cast<State*>(dynamic_shared_memory());
  map.template all_reduce<false>(states, scratch, [&](int64 slice, State total) {
    coefficients[slice] = operation.finalize(operation.load_constants(slice), total);
    operation.write_slice(slice, total);
  });
}

// Each split arrives once its partial states are stored. The last split's block then combines them,
// and arrives once more.
template <class Map, class Operation, class Arrays>
CK_DEVICE void run_l2_resident(const Operation& operation, const ReduceParams& params,
                               Arrays arrays) {
  int* counters = static_cast<int*>(arrays.coefficients);
  arrays.coefficients = counters + L2Scheduler::counters(params);
  const L2Scheduler scheduler(params, counters);
  const Map map(params, scheduler.block, true, true);
  const int splits = params.splits.value;
  if (scheduler.is_reducing) {
    run_split<kPartial>(operation, arrays, map);
    scheduler.arrive();
    if (map.split < splits - 1) return;
    scheduler.wait_for(splits);
    combine_group(operation, arrays, map);
    scheduler.arrive();
  } else if (arrays.outputs[0]) {
    // Evict-first accesses leave the L2 cache to the groups that still await their second pass.
    run_split<kApply, true>(operation, arrays, map, [&] { scheduler.wait_for(splits + 1); });
  }
}

template <class Map, int kMode, class Operation, class Arrays>
CK_DEVICE void reduce_then_apply(const Operation& operation, const ReduceParams& params,
                                 const Arrays& arrays) {
  if constexpr (kMode == kInCluster) cluster_arrive();
  // kPartial walks memory forwards, so walking backwards starts on what is still in the L2 cache.
  const int block = kMode == kApply ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  constexpr bool kShared = kMode == kInCluster || kMode == kPartial || kMode == kApply;
  const Map map(params, block, kShared, kMode == kInCluster);
  if constexpr (kMode == kCombine) {
    combine(operation, arrays, map);
  } else if constexpr (kMode == kPersistent || kMode == kPersistentCluster) {
    PersistentReduce<Map, kMode != kPersistent, Operation, Arrays>(operation, params, arrays).run();
  } else if constexpr (kMode == kL2Resident) {
    run_l2_resident<Map>(operation, params, arrays);
  } else {
    run_split<kMode>(operation, arrays, map);
  }
}

}  // namespace ck
