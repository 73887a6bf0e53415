// 64 x 64 of a streamed float32 operand, as wgmma needs its B for 3xTF32: K-major, and split into
// big and small parts. TMA can do neither, so the producer's threads load through registers.
#pragma once
#include "attention/head_tile.cuh"
#include "common/gemm/tf32.cuh"

namespace ck {

struct Tf32x3Tile {
  static constexpr int kSize = 64;
  using Part = HeadTile<float, kSize, kSize>;
  Part big, small;
};

// One producer thread's share of a Tf32x3Tile. With kTransposes, the source's rows become K.
template <bool kTransposes> class Tf32x3TileCopy {
 public:
  // Whatever is out of bounds is zero-filled.
  CK_DEVICE explicit Tf32x3TileCopy(HeadRows<float> source) {
    const float* first = opaque(source.start + first_row() * source.stride + first_col());
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const bool is_valid = first_row() + row_step(i) < source.rows && first_col() < source.cols;
      if (is_valid) packs_[i].fetch(first + row_step(i) * source.stride);
    }
  }

  CK_DEVICE void store(Tf32x3Tile& tile) const {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      RawPack<float, 4> big, small;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        big.words[j] = kTransposes ? packs_[i / 4 * 4 + j].words[i % 4] : packs_[i].words[j];
        small.words[j] = split_tf32(big.words[j]);
      }
      write(tile.big, i, big);
      write(tile.small, i, small);
    }
  }

 private:
  static constexpr int kPacks = 8;

  // A transposing thread has 4 x 4 elements of each panel, and writes one 16-byte chunk of 4 rows.
  // 8 lanes have 4 chunks of 2 packs, which avoids bank conflicts.
  static CK_DEVICE int chunk() { return threadIdx.x % 4 + threadIdx.x / 64 % 2 * 4; }

  static CK_DEVICE int first_col() { return threadIdx.x / (kTransposes ? 4 : 1) % 16 * 4; }

  // A chunk holds the even rows among 8, or the odd ones, as as_a_operand orders K.
  static CK_DEVICE int first_row() {
    return kTransposes ? chunk() / 2 * 8 + chunk() % 2 : threadIdx.x % 128 / 16;
  }

  static CK_DEVICE constexpr int row_step(int i) {
    return kTransposes ? i / 4 * 32 + i % 4 * 2 : 8 * i;
  }

  static CK_DEVICE void write(Tf32x3Tile::Part& part, int i, const RawPack<float, 4>& pack) {
    if constexpr (kTransposes) {
      part.panels[i / 4].write(first_col() + i % 4, 4 * chunk(), 0, pack);
    } else {
      part.panels[first_col() / 32].write(first_row(), first_col() % 32, row_step(i), pack);
    }
  }

  RawPack<float, 4> packs_[kPacks] = {};
};

}  // namespace ck
