// Which weights dropout keeps. Each takes the random number of its C-order index, in every pass.
#pragma once
#include "attention/fragment.cuh"
#include "common/philox.cuh"

namespace ck {

// Consecutive keys share a Philox block, but a thread has only two of them, or one if transposed.
// So each lane draws for a run of 16 keys of one query, and the warp then shares out the bits.
template <class Config> class DropoutTile {
  static_assert(Config::kN <= 64);

 public:
  CK_DEVICE DropoutTile(const uint64* seed_pointer, typename Config::Real probability,
                        const AttentionParams& params, const WorkTile<Config>& work, Step step) {
    const AttentionShape& shape = params.shape;
    const uint64 seed = seed_pointer ? *seed_pointer : params.seed;
    // As an integer, so that no random number need be converted.
    const unsigned least_kept = ceil(probability * (1 << 24));
    const int64 first_query = flat_head(shape, work.batch, work.query_head(step)) * shape.queries;
    const int lane = threadIdx.x % 32, row = work.first_row + warp_row();
#pragma unroll 1
    for (int col = 0; col < Config::kN; col += 32) {
      const int first_col = step.first_col + col;
      const int query = Config::kIsTransposed ? first_col + lane : row + lane % 16;
      const int key = Config::kIsTransposed ? row : first_col + lane / 16 * 16;
      const uint64 index = params.first_draw + (first_query + query) * shape.keys + key;
      kept_ |= shared_out(draw_run(seed, index, least_kept)) << col / 2;
    }
  }

  template <class Real> CK_DEVICE Real kept(int i, Real value) const {
    return kept_ >> i & 1 ? value : 0;
  }

 private:
  // Bit j is set if the weight with index `first + j` is kept.
  static CK_DEVICE unsigned draw_run(uint64 seed, uint64 first, unsigned least_kept) {
    const int skipped = first % 4;
    unsigned bits = 0;
#pragma unroll 1
    for (int j = 0; j < skipped + 16; j += 4) {
      const PhiloxBlock block = philox(seed, (first + j) / 4);
#pragma unroll
      for (int n = 0; n < 4; ++n) bits |= unsigned(block.words[n] >> 8 >= least_kept) << (j + n);
    }
    return bits >> skipped;
  }

  // The bits of this thread's 16 values in 32 columns.
  static CK_DEVICE unsigned shared_out(unsigned run) {
    unsigned bits = 0;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int row = 8 * half_of_value(i) + quad_index(), col = thread_col() + col_offset(i);
      const int lane = Config::kIsTransposed ? col : row + col / 16 * 16;
      bits |= (__shfl_sync(~0u, run, lane) >> (Config::kIsTransposed ? row : col % 16) & 1) << i;
    }
    return bits;
  }

  unsigned kept_ = 0;
};

struct NoDropout {
  template <class Real> CK_DEVICE Real kept(int, Real value) const { return value; }
};

}  // namespace ck
