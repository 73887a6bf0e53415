// The modes kPersistent and kPersistentCluster, which also sum across slices, by position.
//
// A block or a cluster strides over the groups, and a thread has one fragment of each. So a thread
// always meets the same positions, and keeps their sums in registers. Those leave room for few
// warps, so a ring of cp.async stages keeps the next groups' loads in flight.
//
// `partials` receives (sum, block or cluster, position), with the positions padded to 16 bytes.
#pragma once
#include "common/reduce/cluster_exchange.cuh"
#include "common/reduce/thread_work.cuh"

namespace ck {

template <class Map, bool kCluster, class Operation, class Arrays> class PersistentReduce {
  using Work = ThreadWork<Map, kInRegisters, false, Operation, Arrays>;
  using Io = typename Work::Io;
  using State = typename Operation::State;
  using Real = typename Io::Real;
  using Exchange = ClusterExchange<Map, State>;
  static_assert(Map::kPositionStep == 0 || Map::kPositionStep == 1);
  static constexpr int kWidth = Map::kWidth, kItems = Map::kItems, kSlices = Map::kSlices;
  static constexpr int kPackPositions = Map::kPositionStep ? kWidth : 1;
  static constexpr int kSums = Operation::kPositionSums;
  // _blocks/reduce/config.py knows this too. FragmentIo numbers its slots from 1.
  static constexpr int kStages = sizeof(typename Arrays::Value) == 2 ? 3 : 2;

 public:
  CK_DEVICE PersistentReduce(const Operation& operation, const ReduceParams& params,
                             const Arrays& arrays)
      : operation_(operation), params_(params), arrays_(arrays) {}

  CK_DEVICE void run() {
    const int blocks = params_.groups.value * params_.splits.value, step = gridDim.x;
#pragma unroll
    for (int s = 0; s < kStages; ++s) prefetch(blockIdx.x + s * step, blocks, s);
    auto constants = load_constants(blockIdx.x);
    // Taking turns with two scratch areas saves a barrier.
    State* scratch = static_cast<State*>(Io::end_of_slots(1 + kStages));
    auto& exchange = *reinterpret_cast<Exchange*>(scratch + 2 * params_.scratch_states);
    if constexpr (kCluster) exchange.init();
#pragma unroll 1
    for (int block = blockIdx.x, turn = 0; block < blocks; block += step, ++turn) {
      const Map map = map_of(block);
      const Io io = io_of(map);
      Work work{operation_, arrays_, io, 1};
      memcpy(work.constants, &constants, sizeof constants);
      constants = load_constants(min(block + step, blocks - 1));

      cp_async_wait(kStages - 1);
      const auto fragment = io.load_from_shared(1 + turn % kStages);
      work.accumulate(fragment, 0);
      add_position_terms(work, fragment);
      prefetch(block + kStages * step, blocks, turn % kStages);

      map.template all_reduce<false>(work.states, scratch + turn % 2 * params_.scratch_states,
                                     [](int64, State) {});
      if constexpr (kCluster) exchange.all_reduce(map, work.states, turn);
#pragma unroll
      for (int s = 0; s < kSlices; ++s) {
        work.coefficients[s] = operation_.finalize(work.constants[s], work.states[s]);
      }
      if (arrays_.outputs[0]) work.apply(fragment, 0);
    }
    store_sums();
  }

 private:
  CK_DEVICE Map map_of(int block) const { return Map(params_, block, kCluster, kCluster); }
  CK_DEVICE Io io_of(const Map& map) const { return {map, arrays_.inputs, map.split, 0}; }

  CK_DEVICE void prefetch(int block, int blocks, int stage) const {
    if (block >= blocks) return cp_async_commit();
    const Map map = map_of(block);
    io_of(map).copy_to_shared(1 + stage);
  }

  CK_DEVICE auto load_constants(int block) const {
    const Map map = map_of(block);
    Pack<typename Operation::Constants, kSlices> constants;
#pragma unroll
    for (int s = 0; s < kSlices; ++s) constants.values[s] = operation_.load_constants(map.slice(s));
    return constants;
  }

  CK_DEVICE void add_position_terms(const Work& work, const typename Io::Fragment& fragment) {
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      typename Work::Unpacked elements[kWidth];
      work.unpack(fragment, 0, item, elements);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        operation_.add_position_terms(sums_[item][i % kPackPositions],
                                      work.constants[i / Work::kPerSlice], elements[i]);
      }
    }
  }

  // The threads that share positions add up their sums in the ring's memory.
  CK_DEVICE void store_sums() const {
    constexpr int kTile = Map::kThreads / Map::kSharers * kItems * kPackPositions;
    constexpr int kPadding = 16 / sizeof(Real) - 1;
    const Map map = map_of(blockIdx.x);
    const auto table = static_cast<Real(*)[kTile]>(dynamic_shared_memory());
    const int pitch = (params_.length * kPackPositions + kPadding) & ~kPadding;
    const int splits = params_.splits.value, first = map.split * kTile;
    const int count = min((kTile + kPadding) & ~kPadding, pitch - first);
#pragma unroll
    for (int k = 0; k < kSums; ++k) {
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kItems * kPackPositions; ++i) {
        const int item = i / kPackPositions, j = i % kPackPositions;
        table[map.sharer()][map.position(0, item, j)] = sums_[item][j][k];
      }
      __syncthreads();
      const int64 row = (k * gridDim.x + blockIdx.x) / splits;
#pragma unroll 1
      for (int position = threadIdx.x; position < count; position += Map::kThreads) {
        Real total = 0;
#pragma unroll 4
        for (int s = 0; s < Map::kSharers && position < kTile; ++s) total += table[s][position];
        static_cast<Real*>(arrays_.partials)[row * pitch + first + position] = total;
      }
    }
  }

  const Operation& operation_;
  const ReduceParams& params_;
  const Arrays& arrays_;
  Real sums_[kItems][kPackPositions][kSums] = {};
};

}  // namespace ck
