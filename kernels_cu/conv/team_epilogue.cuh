// From a warpgroup's sums to the result, as in epilogue.cuh. The ring leaves little shared memory
// and the tensor cores stand idle meanwhile, so the sums pass in small pieces, already rounded.
#pragma once
#include "common/gemm/types.cuh"
#include "common/gemm/sm90/ptx.cuh"
#include "common/pack.cuh"
#include "common/radix.cuh"

namespace ck {

// What is left of the result from a team's first row and column on.
template <class Out, class Index> struct Remainder {
  Out* start;
  Index col_pitch;
  int rows, cols;
};

// It lives in shared memory. _ops/conv/cuda/hopper/tilings.py knows the size.
template <class Config, class Out, class Index, bool kRowsFirst, int kWidth> class TeamEpilogue {
  static constexpr int kPieceCols = Config::kN < 64 || sizeof(Out) == 4 ? 32 : 64;
  static constexpr int kLength = kRowsFirst ? 64 : kPieceCols, kLines = 64 * kPieceCols / kLength;
  static constexpr int kPadding = sizeof(Out) == 4 && kRowsFirst ? 4 : 8;

 public:
  // `offset` is that of each of the result's `rows`.
  CK_DEVICE void locate(const Radix& rows, const Linear& offset, int first_row) {
    if (thread() < 64 * Config::kDown) {
      row_offsets_[thread()] = Digits<4, Index>(first_row + thread(), rows)[offset];
    }
  }

  template <class Sums, class Function>
  CK_DEVICE void write(const Sums& sums, Function function, Remainder<Out, Index> result) {
#pragma unroll
    for (int strip = 0; strip < Config::kDown; ++strip) {
#pragma unroll
      for (int col = 0; col < Config::kN; col += kPieceCols) {
        take<Sums>(sums.from(strip, col), function);
        sync_warpgroup();
        give(result, 64 * strip, col);
        sync_warpgroup();
      }
    }
  }

 private:
  static CK_DEVICE int thread() { return threadIdx.x % 128; }

  template <class Sums, class Function> CK_DEVICE void take(const float* sums, Function function) {
#pragma unroll
    for (int col = 0; col < kPieceCols; col += 16, sums += 8) {
      Pack<Out, 2> pairs[4];
#pragma unroll
      for (int i = 0; i < 8; ++i) pairs[i / 2].values[i % 2] = narrow<Out>(function.value(sums[i]));
      if constexpr (sizeof(Out) == 2) {
        const int lane = threadIdx.x % 32;
        const int top = thread() / 32 * 16 + lane / 8 % 2 * 8, left = col + lane / 16 * 8;
        unsigned words[4];
        memcpy(words, pairs, sizeof words);
        stmatrix<kRowsFirst>(
            kRowsFirst ? &cells_[left + lane % 8][top] : &cells_[top + lane % 8][left], words);
      } else {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          put(Sums::own_row(i % 2), col + i / 2 * 8 + 2 * lane_in_quad(), pairs[i]);
        }
      }
    }
  }

  CK_DEVICE void put(int row, int col, Pack<Out, 2> pair) {
    if constexpr (kRowsFirst) {
      cells_[col][row] = pair.values[0];
      cells_[col + 1][row] = pair.values[1];
    } else {
      store_vector(&cells_[row][col], pair);
    }
  }

  CK_DEVICE void give(Remainder<Out, Index> result, int top, int left) const {
    constexpr int kAcross = kLength / kWidth, kDown = 128 / kAcross;
    const int along = thread() % kAcross * kWidth;
#pragma unroll 8
    for (int i = 0; i < kLines / kDown; ++i) {
      const int line = thread() / kAcross + i * kDown;
      const int row = top + (kRowsFirst ? along : line), col = left + (kRowsFirst ? line : along);
      const auto pack = load_vector<Words<kWidth * sizeof(Out)>>(&cells_[line][along]);
      const Index offset = row_offsets_[row] + col * result.col_pitch;
      if (row < result.rows && col < result.cols) store_vector(result.start + offset, pack);
    }
  }

  alignas(16) Out cells_[kLines][kLength + kPadding];
  Index row_offsets_[64 * Config::kDown];
};

}  // namespace ck
