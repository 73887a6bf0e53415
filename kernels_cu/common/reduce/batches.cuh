// Moving one thread's batches between global memory, shared memory and registers.
#pragma once
#include "common/reduce/slices.cuh"

namespace ck {

// The inputs are x and, if there are two, dy. With kStreams, what is moved soon leaves the cache.
template <class T, class Layout, int kInputs, bool kLogits, bool kStreams> struct Batches {
  using Index = typename Layout::Index;
  using Real = Compute<T>;
  static constexpr int kWidth = Layout::kWidth, kItems = Layout::kItems;
  using Stored = Pack<T, kWidth>;
  using Loaded = RawPack<T, kWidth>;

  struct Batch {
    Loaded packs[kItems][kInputs];
  };

  const Layout& layout;
  const T* inputs[2];
  // Batch b is of the chunk `first_chunk + b * chunk_step`.
  Index first_chunk;
  Index chunk_step;

  CK_DEVICE Spot<Index> spot(int b, int item) const {
    return layout.spot(first_chunk + b * chunk_step, item);
  }

  // For a conditional access, whose address the compiler would otherwise work out anew each time.
  CK_DEVICE Spot<Index> settled_spot(int b, int item) const {
    Spot<Index> at = spot(b, item);
    if constexpr (sizeof(Index) == 4) at.offset = opaque(unsigned(at.offset));
    return at;
  }

  static CK_DEVICE T absent(int input) { return kLogits && input == 0 ? minus_infinity<T>() : T{}; }

  // Whether a pack has elements, and does not reach past the array's end as a ragged one may.
  CK_DEVICE bool is_readable(Spot<Index> at) const {
    return at.mask && !(Layout::kRagged && at.offset + kWidth > Index(layout.slices.size));
  }

  CK_DEVICE Loaded load_by_elements(int input, Spot<Index> at) const {
    Stored pack;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      pack.values[i] = at.mask >> i & 1 ? inputs[input][at.offset + i] : T{};
    }
    return Loaded::of(pack);
  }

  // Hands over the array's last pack, if that is short and among the batch's.
  template <class Take> CK_DEVICE void load_short_pack(int b, Take take) const {
    if constexpr (Layout::kRagged) {
      if (!layout.may_hold_the_end()) return;
      for_each_spot(b, [&](Spot<Index> at, int item, int input) {
        if (at.mask && !is_readable(at)) take(item, input, load_by_elements(input, at));
      });
    }
  }

  CK_DEVICE Batch load(int b) const {
    Batch batch;
    for_each_spot(b, [&](Spot<Index> at, int item, int input) {
      Loaded& pack = batch.packs[item][input] = Loaded::filled(absent(input));
      if (!is_readable(at)) return;
      if constexpr (kStreams) {
        pack.stream(inputs[input] + at.offset);
      } else {
        pack.load(inputs[input] + at.offset);
      }
    });
    load_short_pack(b, [&](int item, int input, Loaded pack) { batch.packs[item][input] = pack; });
    return batch;
  }

  // Batches from 1 on can be kept in shared memory. A thread reads back only what it put there.
  static CK_DEVICE Stored* shelf(int b, int item, int input) {
    const int place = ((b - 1) * kItems + item) * kInputs + input;
    return static_cast<Stored*>(dynamic_shared_memory()) + place * Layout::kThreads + threadIdx.x;
  }

  static CK_DEVICE void* after_shelves(int batches) { return shelf(batches, 0, 0) - threadIdx.x; }

  // Each batch is a group of copies, which must be waited for before `take`.
  CK_DEVICE void keep(int b) const {
    const auto put = [&](int item, int input, Loaded pack) { pack.store(shelf(b, item, input)); };
    if constexpr (kHasCpAsync && sizeof(Stored) >= 4) {
      for_each_spot(b, [&](Spot<Index> at, int item, int input) {
        if (is_readable(at)) {
          cp_async<sizeof(Stored)>(shelf(b, item, input), inputs[input] + at.offset);
        } else {
          put(item, input, Loaded::filled(absent(input)));
        }
      });
      cp_async_commit();
      load_short_pack(b, put);
    } else {
      const Batch batch = load(b);
      for_each_pack([&](int item, int input) { put(item, input, batch.packs[item][input]); });
    }
  }

  CK_DEVICE Batch take(int b) const {
    Batch batch;
    for_each_pack(
        [&](int item, int input) { batch.packs[item][input].load(shelf(b, item, input)); });
    return batch;
  }

  CK_DEVICE void unpack(const Batch& batch, int b, int item,
                        Element<Real> (&elements)[kWidth]) const {
    const Spot<Index> at = spot(b, item);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const bool is_present = at.mask >> (Layout::kRagged ? i : 0) & 1;
      const bool is_as_loaded = is_present | !Layout::kRagged;
      const Real x = widen(batch.packs[item][0][i]), dy = widen(batch.packs[item][kInputs - 1][i]);
      const Real no_x = kLogits ? -infinity<Real>() : 0;
      elements[i] = {is_as_loaded ? x : no_x, is_as_loaded ? dy : 0, Real(is_present),
                     at.offset + i};
    }
  }

  CK_DEVICE void store(T* out, int b, int item, const Stored& pack) const {
    const Spot<Index> at = settled_spot(b, item);
    if (at.mask == (1u << kWidth) - 1) {
      store_vector<kStreams>(out + at.offset, pack);
    } else if (Layout::kRagged) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        if (at.mask >> i & 1) out[at.offset + i] = pack.values[i];
      }
    }
  }

  template <class Visit> CK_DEVICE void for_each_spot(int b, Visit visit) const {
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      const Spot<Index> at = settled_spot(b, item);
      visit(at, item, 0);
      if constexpr (kInputs == 2) visit(at, item, 1);
    }
  }

  template <class Visit> static CK_DEVICE void for_each_pack(Visit visit) {
#pragma unroll
    for (int i = 0; i < kItems * kInputs; ++i) visit(i / kInputs, i % kInputs);
  }
};

}  // namespace ck
