// Moving one thread's fragments between global memory, shared memory and registers.
#pragma once
#include "common/pack.cuh"
#include "common/reduce/operation.cuh"
#include "common/reduce/params.cuh"

namespace ck {

// kEvictFirst makes global accesses streaming ones.
template <class Arrays, class Map, class Operation, bool kEvictFirst> struct FragmentIo {
  using T = typename Arrays::Value;
  using Index = typename Map::Index;
  using Real = Compute<T>;
  static constexpr int kWidth = Map::kWidth, kItems = Map::kItems, kInputs = Operation::kInputs;
  static constexpr bool kLogits = Operation::kTakesLogits;
  using Stored = Pack<T, kWidth>;
  using Loaded = RawPack<T, kWidth>;
  using Unpacked = Element<Real, kInputs + Operation::kParameters>;

  struct Fragment {
    Loaded packs[kItems][kInputs];
  };

  const Map& map;
  Pack<const T*, Arrays::kInputs> inputs;
  // This block's tile t is tile `first_tile + t * tile_step` of its group.
  Index first_tile;
  Index tile_step;

  CK_DEVICE PackAccess<Index> access(int t, int item) const {
    return map.access(first_tile + t * tile_step, item);
  }

  // The compiler would otherwise recompute the offset inside every predicated access.
  CK_DEVICE PackAccess<Index> pinned_access(int t, int item) const {
    PackAccess<Index> at = access(t, item);
    if constexpr (sizeof(Index) == 4) at.offset = opaque(unsigned(at.offset));
    return at;
  }

  static CK_DEVICE T fill_value(int input) {
    return kLogits && input == 0 ? minus_infinity<T>() : T{};
  }

  // Whether a pack has elements, and does not reach past the array's end as a ragged one may.
  CK_DEVICE bool is_readable(PackAccess<Index> at) const {
    return at.mask && !(Map::kRagged && at.offset + kWidth > Index(map.params.size));
  }

  CK_DEVICE Loaded load_by_elements(int input, PackAccess<Index> at) const {
    Stored pack;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      pack.values[i] = at.mask >> i & 1 ? inputs.values[input][at.offset + i] : T{};
    }
    return Loaded::of(pack);
  }

  // Loads the array's last pack element by element, if it is partial and belongs to this fragment.
  template <class Consume> CK_DEVICE void load_tail_pack(int t, Consume consume) const {
    if constexpr (Map::kRagged) {
      if (!map.may_hold_last_pack()) return;
      for_each_access(t, [&](PackAccess<Index> at, int item, int input) {
        if (at.mask && !is_readable(at)) consume(item, input, load_by_elements(input, at));
      });
    }
  }

  CK_DEVICE Fragment load(int t) const {
    Fragment fragment;
    for_each_access(t, [&](PackAccess<Index> at, int item, int input) {
      Loaded& pack = fragment.packs[item][input] = Loaded::filled(fill_value(input));
      if (!is_readable(at)) return;
      if constexpr (kEvictFirst) {
        pack.stream(inputs.values[input] + at.offset);
      } else {
        pack.load(inputs.values[input] + at.offset);
      }
    });
    load_tail_pack(t,
                   [&](int item, int input, Loaded pack) { fragment.packs[item][input] = pack; });
    return fragment;
  }

  // Tiles from 1 on can be kept in shared memory. A thread reads back only what it put there, so no
  // barrier is needed.
  static CK_DEVICE Stored* shared_slot(int t, int item, int input) {
    const int place = ((t - 1) * kItems + item) * kInputs + input;
    return static_cast<Stored*>(dynamic_shared_memory()) + place * Map::kThreads + threadIdx.x;
  }

  static CK_DEVICE void* end_of_slots(int tiles) { return shared_slot(tiles, 0, 0) - threadIdx.x; }

  // Each tile is one cp.async group, which must be waited for before `load_from_shared`.
  CK_DEVICE void copy_to_shared(int t) const {
    const auto put = [&](int item, int input, Loaded pack) {
      pack.store(shared_slot(t, item, input));
    };
    if constexpr (kHasCpAsync && sizeof(Stored) >= 4) {
      for_each_access(t, [&](PackAccess<Index> at, int item, int input) {
        if (is_readable(at)) {
          cp_async<sizeof(Stored)>(shared_slot(t, item, input), inputs.values[input] + at.offset);
        } else {
          put(item, input, Loaded::filled(fill_value(input)));
        }
      });
      cp_async_commit();
      load_tail_pack(t, put);
    } else {
      const Fragment fragment = load(t);
      for_each_pack([&](int item, int input) { put(item, input, fragment.packs[item][input]); });
    }
  }

  CK_DEVICE Fragment load_from_shared(int t) const {
    Fragment fragment;
    for_each_pack([&](int item, int input) {
      fragment.packs[item][input].load(shared_slot(t, item, input));
    });
    return fragment;
  }

  // A ragged pack also holds neighbouring slices' elements, which are replaced here.
  template <int kInput = 0>
  static CK_DEVICE void unpack_inputs(const Loaded* packs, int i, bool is_as_loaded, Real* values) {
    const Real loaded = widen(packs[kInput][i]);
    values[kInput] = is_as_loaded ? loaded : kLogits && kInput == 0 ? -infinity<Real>() : 0;
    if constexpr (kInput + 1 < kInputs) unpack_inputs<kInput + 1>(packs, i, is_as_loaded, values);
  }

  CK_DEVICE void unpack(const Fragment& fragment, int t, int item,
                        Unpacked (&elements)[kWidth]) const {
    const PackAccess<Index> at = access(t, item);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const bool is_valid = at.mask >> (Map::kRagged ? i : 0) & 1;
      unpack_inputs(fragment.packs[item], i, is_valid | !Map::kRagged, elements[i].in);
      elements[i].valid = is_valid;
      elements[i].offset = at.offset + i;
      if constexpr (Operation::kUsesPosition) {
        elements[i].position = is_valid ? map.position(first_tile + t * tile_step, item, i) : 0;
      }
    }
  }

  CK_DEVICE void store(T* out, int t, int item, const Stored& pack) const {
    const PackAccess<Index> at = pinned_access(t, item);
    if (at.mask == (1u << kWidth) - 1) {
      store_vector<kEvictFirst>(out + at.offset, pack);
    } else if (Map::kRagged) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        if (at.mask >> i & 1) out[at.offset + i] = pack.values[i];
      }
    }
  }

  template <class Visit> CK_DEVICE void for_each_access(int t, Visit visit) const {
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      const PackAccess<Index> at = pinned_access(t, item);
      for_each_input(visit, at, item);
    }
  }

  // Here and in unpack_inputs, a loop over the inputs would compile to more address arithmetic.
  template <int kInput = 0, class Visit>
  static CK_DEVICE void for_each_input(Visit& visit, const PackAccess<Index>& at, int item) {
    visit(at, item, kInput);
    if constexpr (kInput + 1 < kInputs) for_each_input<kInput + 1>(visit, at, item);
  }

  template <class Visit> static CK_DEVICE void for_each_pack(Visit visit) {
#pragma unroll
    for (int i = 0; i < kItems * kInputs; ++i) visit(i / kInputs, i % kInputs);
  }
};

}  // namespace ck
