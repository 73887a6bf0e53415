// Gathers tiles of A, the im2col matrix of params.cuh, into shared memory.
#pragma once
#include "common/gemm/sm80/thread_map.cuh"
#include "conv/sm80/params.cuh"

namespace ck {

// Each 16-byte pack must be aligned, and wholly inside or outside the padding.
template <class Config, class Index, bool kKMajor, bool kThroughL1> class Im2colLoader {
  using T = typename Config::T;
  using Map = ThreadMap<Config, Config::kM, kKMajor>;
  using Position = Wrapping<Index>;

 public:
  CK_DEVICE Im2colLoader(const T* input, const Im2colSubproblem& problem, Index first_m)
      : input_(input), problem_(problem) {
    const Im2colMode& mode = problem.m;
    // Past the end of M it repeats the last pack, since the epilogue drops those results.
    const Index last = (mode.shape.size - 1) & (kKMajor ? -1 : -Map::Tile::kPack);
#pragma unroll
    for (int i = 0; i < Map::kCountMN; ++i) {
      const LayoutCoord<4, Index> coord(min(first_m + Map::mn(i), last), mode.shape);
      m_offsets_[i] = coord.offset(mode.a);
      m_positions_[i] = coord.offset(mode.position);
    }
  }

  CK_DEVICE void load(typename Map::Tile& tile, Index first_k) const {
    const Im2colMode& mode = problem_.k;
    const T* starts[Map::kCountK];
    Position positions[Map::kCountK], less_sizes[Map::kCountK];
#pragma unroll
    for (int j = 0; j < Map::kCountK; ++j) {
      const Index k = first_k + Map::k(j);
      const LayoutCoord<4, Index> coord(k, mode.shape);
      starts[j] = opaque(input_ + coord.offset(mode.a));
      positions[j] = coord.offset(mode.position);
      // Past the end of K the sizes are zero, so that everything is padding.
      less_sizes[j] = positions[j] - (k < Index(mode.shape.size) ? problem_.padding.sizes : 0);
    }
    Map::template load<kThroughL1>(tile, [&](int i, int j, const T*& source) {
      source = starts[j] + m_offsets_[i];
      const Position outside =
          ~(m_positions_[i] + positions[j]) | (m_positions_[i] + less_sizes[j]);
      return (outside & Position(problem_.padding.guards)) == 0;
    });
  }

 private:
  const T* input_;
  const Im2colSubproblem& problem_;
  Index m_offsets_[Map::kCountMN];
  Position m_positions_[Map::kCountMN];
};

}  // namespace ck
