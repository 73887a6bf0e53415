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
#include "common/reduce/fragment_io.cuh"
#include "common/reduce/l2_scheduler.cuh"
#include "common/reduce/row_map.cuh"

namespace ck {

// The inputs and outputs share one shape and layout, and the operation uses the first ones of each.
// A null output is not written. If the first is null, the whole apply pass is skipped.
//
// `partials` holds a State for each split of each column, and `coefficients` those of each slice.
// In kL2Resident, the scheduler's counters come before the coefficients.
template <class T, int kInputCount = 1, int kOutputCount = 1> struct ReduceArrays {
  using Value = T;
  static constexpr int kInputs = kInputCount, kOutputs = kOutputCount;

  Pack<const T*, kInputs> inputs;
  T* outputs[kOutputs];
  void* partials;
  void* coefficients;
};

// One thread's share of the work.
template <class Map, int kMode, bool kEvictFirst, class Operation, class Arrays>
struct ReduceThenApply {
  static constexpr int kInputs = Operation::kInputs, kOutputs = Operation::kOutputs;
  static_assert(kInputs <= Arrays::kInputs && kOutputs <= Arrays::kOutputs);
  using T = typename Arrays::Value;
  using State = typename Operation::State;
  using Coefficients = typename Operation::Coefficients;
  using Io = FragmentIo<Arrays, Map, Operation, kEvictFirst>;
  using Fragment = typename Io::Fragment;
  static constexpr int kWidth = Map::kWidth, kItems = Map::kItems, kSlices = Map::kSlices;
  static constexpr int kPerSlice = kWidth / kSlices;
  static constexpr bool kUsesShared = kMode == kInShared || kMode == kInCluster;

  const Operation& operation;
  const Arrays& arrays;
  const Io& io;
  int tiles;
  typename Operation::Constants constants[kSlices];
  State states[kSlices];
  Coefficients coefficients[kSlices];

  CK_DEVICE void accumulate(const Fragment& fragment, int t) {
    Element<Compute<T>, kInputs> packs[kItems][kWidth];
#pragma unroll
    for (int item = 0; item < kItems; ++item) io.unpack(fragment, t, item, packs[item]);
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
      Element<Compute<T>, kInputs> elements[kItems * kPerSlice];
#pragma unroll
      for (int i = 0; i < kItems * kPerSlice; ++i) {
        elements[i] = packs[i / kPerSlice][s * kPerSlice + i % kPerSlice];
      }
      operation.accumulate(states[s], constants[s], elements);
    }
  }

  CK_DEVICE void apply(const Fragment& fragment, int t) const {
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      Element<Compute<T>, kInputs> elements[kWidth];
      io.unpack(fragment, t, item, elements);
      store_outputs(elements, t, item);
    }
  }

  // The compiler shares the arithmetic that the outputs have in common.
  template <int kOutput = 0>
  CK_DEVICE void store_outputs(const Element<Compute<T>, kInputs> (&elements)[kWidth], int t,
                               int item) const {
    typename Io::Stored pack;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const int s = i / kPerSlice;
      const Pack<Compute<T>, kOutputs> results{
          operation.apply(constants[s], coefficients[s], elements[i])};
      pack.values[i] = narrow<T>(results.values[kOutput]);
    }
    if (kOutput == 0 || arrays.outputs[kOutput]) io.store(arrays.outputs[kOutput], t, item, pack);
    if constexpr (kOutput + 1 < kOutputs) store_outputs<kOutput + 1>(elements, t, item);
  }

  CK_DEVICE void publish(int64 index, State total) const {
    const Map& map = io.map;
    if (kMode == kPartial) {
      static_cast<State*>(arrays.partials)[index * map.params.splits.value + map.split] = total;
    } else if (map.split == 0) {
      operation.write_slice(index, total);
    }
  }

  template <class Wait> CK_DEVICE void run(Wait wait_for_coefficients) {
    const Map& map = io.map;
    const Fragment first = io.load(0);
#pragma unroll 1
    for (int t = 1; kUsesShared && t < tiles; ++t) io.copy_to_shared(t);
#pragma unroll
    for (int s = 0; s < kSlices; ++s) constants[s] = operation.load_constants(map.slice(s));

    if constexpr (kMode != kApply) {
      run_pass<false>(first);
      void* scratch = kUsesShared ? Io::end_of_slots(map.params.tiles) : dynamic_shared_memory();
      map.template all_reduce<kMode == kInCluster>(
          states, static_cast<State*>(scratch),
          [&](int64 index, State total) { publish(index, total); });
    }
    if constexpr (Operation::kApplyUsesState && kMode != kSinglePass && kMode != kPartial) {
      if (kMode != kApply && !arrays.outputs[0]) return;
      wait_for_coefficients();
#pragma unroll
      for (int s = 0; s < kSlices; ++s) {
        coefficients[s] = kMode == kApply
                              ? static_cast<Coefficients*>(arrays.coefficients)[map.slice(s)]
                              : operation.finalize(constants[s], states[s]);
      }
      run_pass<true>(first);
    } else if constexpr (kMode == kApply) {
      run_pass<true>(first);
    }
  }

  // Peeling the first tile off this loop would keep it in registers widened, rather than as loaded.
  template <bool kApplies> CK_DEVICE void run_pass(Fragment fragment) {
#pragma unroll 1
    for (int t = 0;;) {
      if constexpr (!kApplies) accumulate(fragment, t);
      if (kApplies || (!Operation::kApplyUsesState && arrays.outputs[0])) apply(fragment, t);
      if (kMode == kInRegisters || ++t == tiles) return;
      if constexpr (kUsesShared && !kApplies) cp_async_wait(tiles - 1 - t);
      fragment = kUsesShared ? io.load_from_shared(t) : io.load(t);
    }
  }
};

struct NoWait {
  CK_DEVICE void operator()() const {}
};

template <int kMode, bool kEvictFirst = false, class Map, class Operation, class Arrays,
          class Wait = NoWait>
CK_DEVICE void run_split(const Operation& operation, const Arrays& arrays, const Map& map,
                         Wait wait_for_coefficients = {}) {
  using Body = ReduceThenApply<Map, kMode, kEvictFirst, Operation, Arrays>;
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
  } else if constexpr (kMode == kL2Resident) {
    run_l2_resident<Map>(operation, params, arrays);
  } else {
    run_split<kMode>(operation, arrays, map);
  }
}

}  // namespace ck
