// D = function(accumulators) for one consumer warpgroup, staged through shared memory.
//
// The pipeline leaves little shared memory, and the tensor cores are idle meanwhile, so values are
// rounded first and staged in small subtiles. kMMajor and kWidth are as in sm80/epilogue.cuh.
#pragma once
#include "common/gemm/sm90/ptx.cuh"
#include "common/gemm/types.cuh"
#include "common/layout.cuh"
#include "common/pack.cuh"

namespace ck {

// `start` is at the tile's first column, and `locate` gave the offsets of its rows. `m_left` and
// `n_left` are what remains of D from the consumer's first row and column on.
template <class Out, class Index> struct OutputTile {
  Out* start;
  Index n_stride;
  int m_left, n_left;
};

// It lives in shared memory. _blocks/gemm/sm90.py knows the size.
template <class Config, class Out, class Index, bool kMMajor, int kWidth> class Sm90Epilogue {
  // A subtile is 64 x kSubtileN. Its staged rows run along D's major mode, and their padding avoids
  // bank conflicts.
  static constexpr int kSubtileN = Config::kN < 64 || sizeof(Out) == 4 ? 32 : 64;
  static constexpr int kCols = kMMajor ? 64 : kSubtileN, kRows = 64 * kSubtileN / kCols;
  static constexpr int kPadding = sizeof(Out) == 4 && kMMajor ? 4 : 8;

 public:
  // Works out the offsets of this consumer's rows in D. Call it before the main loop.
  CK_DEVICE void locate(const LayoutShape& m_shape, const LayoutStrides& m_strides, int first_m) {
    if (thread() < 64 * Config::kMmasM) {
      m_offsets_[thread()] = LayoutCoord<4, Index>(first_m + thread(), m_shape).offset(m_strides);
    }
  }

  template <class Accumulators, class Function>
  CK_DEVICE void store(const Accumulators& accumulators, Function function,
                       OutputTile<Out, Index> tile) {
#pragma unroll
    for (int mma_m = 0; mma_m < Config::kMmasM; ++mma_m) {
#pragma unroll
      for (int n = 0; n < Config::kN; n += kSubtileN) {
        stage_subtile<Accumulators>(accumulators.from(mma_m, n), function);
        warpgroup_sync();
        store_subtile(tile, 64 * mma_m, n);
        warpgroup_sync();
      }
    }
  }

 private:
  static CK_DEVICE int thread() { return threadIdx.x % 128; }

  template <class Accumulators, class Function>
  CK_DEVICE void stage_subtile(const float* sums, Function function) {
#pragma unroll
    for (int first_n = 0; first_n < kSubtileN; first_n += 16, sums += 8) {
      Pack<Out, 2> pairs[4];
#pragma unroll
      for (int i = 0; i < 8; ++i) pairs[i / 2].values[i % 2] = narrow<Out>(function.value(sums[i]));
      if constexpr (sizeof(Out) == 2) {
        const int lane = threadIdx.x % 32;
        const int m = thread() / 32 * 16 + lane / 8 % 2 * 8, n = first_n + lane / 16 * 8;
        unsigned words[4];
        memcpy(words, pairs, sizeof words);
        stmatrix<kMMajor>(kMMajor ? &staged_[n + lane % 8][m] : &staged_[m + lane % 8][n], words);
      } else {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          put(Accumulators::m_of(i % 2), first_n + i / 2 * 8 + 2 * lane_in_quad(), pairs[i]);
        }
      }
    }
  }

  CK_DEVICE void put(int m, int n, Pack<Out, 2> pair) {
    if constexpr (kMMajor) {
      staged_[n][m] = pair.values[0];
      staged_[n + 1][m] = pair.values[1];
    } else {
      store_vector(&staged_[m][n], pair);
    }
  }

  CK_DEVICE void store_subtile(OutputTile<Out, Index> tile, int first_m, int first_n) const {
    constexpr int kThreadsPerRow = kCols / kWidth, kRowStep = 128 / kThreadsPerRow;
    const int col = thread() % kThreadsPerRow * kWidth;
#pragma unroll 8
    for (int i = 0; i < kRows / kRowStep; ++i) {
      const int row = thread() / kThreadsPerRow + i * kRowStep;
      const int m = first_m + (kMMajor ? col : row), n = first_n + (kMMajor ? row : col);
      const auto pack = load_vector<Words<kWidth * sizeof(Out)>>(&staged_[row][col]);
      const Index offset = m_offsets_[m] + n * tile.n_stride;
      if (m < tile.m_left && n < tile.n_left) store_vector(tile.start + offset, pack);
    }
  }

  alignas(16) Out staged_[kRows][kCols + kPadding];
  Index m_offsets_[64 * Config::kMmasM];
};

}  // namespace ck
