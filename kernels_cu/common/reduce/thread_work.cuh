// One thread's share of a reduce-then-apply kernel: its fragments through both passes.
#pragma once
#include "common/reduce/fragment_io.cuh"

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

template <class Map, int kMode, bool kEvictFirst, class Operation, class Arrays>
struct ThreadWork {
  static constexpr int kInputs = Operation::kInputs, kOutputs = Operation::kOutputs;
  static_assert(kInputs <= Arrays::kInputs && kOutputs <= Arrays::kOutputs);
  using T = typename Arrays::Value;
  using State = typename Operation::State;
  using Coefficients = typename Operation::Coefficients;
  using Io = FragmentIo<Arrays, Map, Operation, kEvictFirst>;
  using Fragment = typename Io::Fragment;
  using Unpacked = typename Io::Unpacked;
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

  // The compiler drops the loads of parameters that a pass does not use.
  CK_DEVICE void unpack(const Fragment& fragment, int t, int item, Unpacked (&pack)[kWidth]) const {
    io.unpack(fragment, t, item, pack);
    if constexpr (Operation::kParameters > 0) {
      const auto constants_of = [&](int i) { return constants[i / kPerSlice]; };
      operation.template load_parameters<Map>(pack, constants_of);
    }
  }

  CK_DEVICE void accumulate(const Fragment& fragment, int t) {
    Unpacked packs[kItems][kWidth];
#pragma unroll
    for (int item = 0; item < kItems; ++item) unpack(fragment, t, item, packs[item]);
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
      Unpacked elements[kItems * kPerSlice];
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
      Unpacked elements[kWidth];
      unpack(fragment, t, item, elements);
      store_outputs(elements, t, item);
    }
  }

  // The compiler shares the arithmetic that the outputs have in common.
  template <int kOutput = 0>
  CK_DEVICE void store_outputs(const Unpacked (&elements)[kWidth], int t, int item) const {
    typename Io::Stored pack;
    Compute<T> unrounded[kWidth];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const int s = i / kPerSlice;
      const Pack<Compute<T>, kOutputs> results{
          operation.apply(constants[s], coefficients[s], elements[i])};
      pack.values[i] = narrow<T>(unrounded[i] = results.values[kOutput]);
    }
    if (const auto at = io.access(t, item); kOutput == 0 && at.mask) {
      operation.observe(at.offset, unrounded);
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

}  // namespace ck
