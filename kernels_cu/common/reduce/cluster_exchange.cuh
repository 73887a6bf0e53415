// An all-reduce of States among a cluster's blocks, for use in a loop. A cluster barrier would wait
// each time for the block's global stores, so this goes through st.async and mbarriers.
#pragma once
#include "common/mbarrier.cuh"
#include "common/reduce/params.cuh"

namespace ck {

constexpr int kMaxPersistentBlocks = 4;

// It lives in shared memory, and _blocks/reduce/config.py knows the size. Turns alternate between
// two mailboxes, so the block must synchronize once between any two of them.
template <class Map, class State> class ClusterExchange {
  static constexpr int kSlices = Map::kSlices, kWords = sizeof(State) * kSlices / 4;

 public:
  // The whole cluster calls this.
  CK_DEVICE void init() {
    if (threadIdx.x < 2) barriers_[threadIdx.x].init(1);
    cluster_sync();
  }

  // `states` are the block's totals, and become the cluster's.
  CK_DEVICE void all_reduce(const Map& map, State (&states)[kSlices], int turn) {
    const int blocks = map.params.splits.value;
    MBarrier& barrier = barriers_[turn % 2];
    auto& mailbox = mailboxes_[turn % 2];
    if (threadIdx.x == 0) barrier.arrive_and_expect_tx(blocks * sizeof mailbox[0]);
    if (const int peer = map.index_in_slice(); peer < blocks) {
      unsigned words[kWords];
      memcpy(words, states, sizeof words);
      const auto slot = reinterpret_cast<unsigned*>(mailbox[map.split][map.sharer()]);
#pragma unroll
      for (int i = 0; i < kWords; ++i) store_async(slot + i, words[i], &barrier, peer);
    }
    barrier.wait_for_peers(turn / 2 % 2);
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
      constexpr int kStep = Map::kSharers * kSlices;
      using BlockStates = PartialStates<1, kMaxPersistentBlocks, State>;
      const int first = map.sharer() * kSlices + s;
      states[s] = BlockStates::gather(mailbox[0][0], first, kStep, blocks * kStep).merged();
    }
  }

 private:
  MBarrier barriers_[2];
  State mailboxes_[2][kMaxPersistentBlocks][Map::kSharers][kSlices];
};

}  // namespace ck
