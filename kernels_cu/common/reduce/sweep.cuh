// The body of every kernel that sums up slices and then rewrites them. slices.cuh has the terms.
//
// A slice that stays on chip costs one read and one write per element. Any other costs one more
// read, which at best finds it in the cache. Each element is written by the thread that last read
// it, so `out` may be the very same view as an input. With a null `out`, only the sums are made.
// _blocks/reduce/plan.py chooses the rest.
#pragma once
#include "common/reduce/bands.cuh"
#include "common/reduce/batches.cuh"
#include "common/reduce/columns.cuh"
#include "common/reduce/relay.cuh"
#include "common/reduce/rows.cuh"

namespace ck {

// `partials` holds a Sum for each part of each column, and `factors` the Factors of each slice.
// For kInCache, the Relay's counters come before those.
template <class T> struct SweepArrays {
  const T* x;
  const T* dy;
  T* out;
  void* partials;
  void* factors;
};

// One thread's share of the work.
template <class Layout, int kStage, bool kStreams, class Operation, class T> struct Sweep {
  using Sum = typename Operation::Sum;
  using Factors = typename Operation::Factors;
  using Source = Batches<T, Layout, Operation::kReadsDy ? 2 : 1, Operation::kTakesLogits, kStreams>;
  using Batch = typename Source::Batch;
  static constexpr int kWidth = Layout::kWidth, kItems = Layout::kItems, kSlices = Layout::kSlices;
  static constexpr int kEach = kWidth / kSlices;
  static constexpr bool kKeeps = kStage == kInShared || kStage == kInCluster;

  const Operation& operation;
  const SweepArrays<T>& arrays;
  const Source& source;
  int batches;
  typename Operation::Known known[kSlices];
  Sum sums[kSlices];
  Factors factors[kSlices];

  CK_DEVICE void add(const Batch& batch, int b) {
    Element<Compute<T>> packs[kItems][kWidth];
#pragma unroll
    for (int item = 0; item < kItems; ++item) source.unpack(batch, b, item, packs[item]);
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
      Element<Compute<T>> elements[kItems * kEach];
#pragma unroll
      for (int i = 0; i < kItems * kEach; ++i) {
        elements[i] = packs[i / kEach][s * kEach + i % kEach];
      }
      operation.add(sums[s], known[s], elements);
    }
  }

  CK_DEVICE void apply(const Batch& batch, int b) const {
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      Element<Compute<T>> elements[kWidth];
      source.unpack(batch, b, item, elements);
      typename Source::Stored pack;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        const int s = i / kEach;
        pack.values[i] = narrow<T>(operation.apply(known[s], factors[s], elements[i]));
      }
      source.store(arrays.out, b, item, pack);
    }
  }

  CK_DEVICE void lead(int64 index, Sum total) const {
    const Layout& layout = source.layout;
    if (kStage == kSum) {
      static_cast<Sum*>(arrays.partials)[index * layout.slices.parts.value + layout.part] = total;
    } else if (layout.part == 0) {
      operation.record(index, total);
    }
  }

  template <class Wait> CK_DEVICE void run(Wait wait_for_factors) {
    const Layout& layout = source.layout;
    const Batch first = source.load(0);
#pragma unroll 1
    for (int b = 1; kKeeps && b < batches; ++b) source.keep(b);
#pragma unroll
    for (int s = 0; s < kSlices; ++s) known[s] = operation.known(layout.slice(s));

    if constexpr (kStage != kApply) {
      go_through<false>(first);
      void* scratch =
          kKeeps ? Source::after_shelves(layout.slices.batches) : dynamic_shared_memory();
      layout.template merge<kStage == kInCluster>(
          sums, static_cast<Sum*>(scratch), [&](int64 index, Sum total) { lead(index, total); });
    }
    if constexpr (Operation::kNeedsSum && kStage != kPassing && kStage != kSum) {
      if (kStage != kApply && !arrays.out) return;
      wait_for_factors();
#pragma unroll
      for (int s = 0; s < kSlices; ++s) {
        factors[s] = kStage == kApply ? static_cast<Factors*>(arrays.factors)[layout.slice(s)]
                                      : operation.factors(known[s], sums[s]);
      }
      go_through<true>(first);
    } else if constexpr (kStage == kApply) {
      go_through<true>(first);
    }
  }

  // One loop for all batches keeps the first as it was loaded, where it would be held widened.
  template <bool kApplies> CK_DEVICE void go_through(Batch batch) {
#pragma unroll 1
    for (int b = 0;;) {
      if constexpr (!kApplies) add(batch, b);
      if (kApplies || (!Operation::kNeedsSum && arrays.out)) apply(batch, b);
      if (kStage == kInRegisters || ++b == batches) return;
      if constexpr (kKeeps && !kApplies) cp_async_wait(batches - 1 - b);
      batch = kKeeps ? source.take(b) : source.load(b);
    }
  }
};

struct NoWait {
  CK_DEVICE void operator()() const {}
};

template <int kStage, bool kStreams = false, class Layout, class Operation, class T,
          class Wait = NoWait>
CK_DEVICE void sweep_part(const Operation& operation, const SweepArrays<T>& arrays,
                          const Layout& layout, Wait wait_for_factors = {}) {
  using Work = Sweep<Layout, kStage, kStreams, Operation, T>;
  using Index = typename Layout::Index;
  const Slices& slices = layout.slices;
  const Index first_chunk = Index(layout.part) * (kStage == kApply ? slices.batches : 1);
  const Index chunk_step = kStage == kInCluster || kStage == kSum ? slices.parts.value : 1;
  const typename Work::Source source{layout, {arrays.x, arrays.dy}, first_chunk, chunk_step};
  const bool is_short = kStage == kInCluster && layout.part >= slices.full_parts;
  Work{operation, arrays, source, slices.batches - is_short}.run(wait_for_factors);
}

// Merges each slice's partial sums. They form a line of Rows, `length` long.
template <class Layout, class Operation, class T>
CK_DEVICE void finish(const Operation& operation, const SweepArrays<T>& arrays,
                      const Layout& rows) {
  using Sum = typename Operation::Sum;
  const auto known = operation.known(rows.line);
  const int count = rows.slices.length;
  const Sum* partials = static_cast<Sum*>(arrays.partials) + int64(rows.line) * count;
  Sum sums[] = {merge_every(Layout::kTeam, partials, rows.member, count)};
  const auto factors = static_cast<typename Operation::Factors*>(arrays.factors);
  Sum* scratch = static_cast<Sum*>(dynamic_shared_memory());
  rows.template merge<false>(sums, scratch, [&](int64 slice, Sum total) {
    if (factors) factors[slice] = operation.factors(known, total);
    operation.record(slice, total);
  });
}

// The same for the tile of a block that has just summed a part of it.
template <class Layout, class Operation, class T>
CK_DEVICE void finish_tile(const Operation& operation, const SweepArrays<T>& arrays,
                           const Layout& layout) {
  using Sum = typename Operation::Sum;
  Sum sums[Layout::kSlices];
#pragma unroll
  for (int s = 0; s < Layout::kSlices; ++s) {
    sums[s] = layout.gather(static_cast<const Sum*>(arrays.partials), s);
  }
  const auto factors = static_cast<typename Operation::Factors*>(arrays.factors);
  Sum* scratch = static_cast<Sum*>(dynamic_shared_memory());
  layout.template merge<false>(sums, scratch, [&](int64 slice, Sum total) {
    factors[slice] = operation.factors(operation.known(slice), total);
    operation.record(slice, total);
  });
}

// Each part reports its sum. The last one's block then finishes the tile, and reports once more.
template <class Layout, class Operation, class T>
CK_DEVICE void sweep_in_cache(const Operation& operation, const Slices& slices,
                              SweepArrays<T> arrays) {
  int* counters = static_cast<int*>(arrays.factors);
  arrays.factors = counters + Relay::counters(slices);
  const Relay relay(slices, counters);
  const Layout layout(slices, relay.block, true, true);
  const int parts = slices.parts.value;
  if (relay.is_summing) {
    sweep_part<kSum>(operation, arrays, layout);
    relay.report();
    if (layout.part < parts - 1) return;
    relay.wait_for(parts);
    finish_tile(operation, arrays, layout);
    relay.report();
  } else if (arrays.out) {
    // Streaming leaves the cache to the tiles that still wait.
    sweep_part<kApply, true>(operation, arrays, layout, [&] { relay.wait_for(parts + 1); });
  }
}

template <class Layout, int kStage, class Operation, class T>
CK_DEVICE void sweep(const Operation& operation, const Slices& slices,
                     const SweepArrays<T>& arrays) {
  if constexpr (kStage == kInCluster) cluster_arrive();
  // Summing moves through memory in order, so going back finds its end still in the L2 cache.
  const int block = kStage == kApply ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  constexpr bool kShared = kStage == kInCluster || kStage == kSum || kStage == kApply;
  const Layout layout(slices, block, kShared, kStage == kInCluster);
  if constexpr (kStage == kFinish) {
    finish(operation, arrays, layout);
  } else if constexpr (kStage == kInCache) {
    sweep_in_cache<Layout>(operation, slices, arrays);
  } else {
    sweep_part<kStage>(operation, arrays, layout);
  }
}

}  // namespace ck
