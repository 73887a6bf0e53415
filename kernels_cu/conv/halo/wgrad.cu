// wgrad from a halo tile of x, into a split-K workspace with a slice for each block of a slab.
// See tiles.cuh.
//
// M is a group's taps and input channels, N its output channels, and K the pixels. Each warp keeps
// one warp tile of the slab's weights. Warps that have the same one split the pixels.
// Groups of less than a pack are merged, and the products between them are dropped.
#include "conv/halo/tiles.cuh"

namespace ck {

// `warp_tiles` are the extents of a warp's index: along N, along M, and the slab's merged groups.
// `inputs`, `outputs` and `groups` are those before merging.
struct HaloWgradParams {
  HaloGrid grid;
  HaloBox x;
  HaloBox dy;
  HaloTaps taps;
  Divisor warp_tiles[3];
  Divisor inputs;
  int64 slice_size;
  int output_stride;
  int input_stride;
  int outputs;
  int groups;
  int merged_inputs;
  int merged_outputs;
  int pixel_splits;
  int x_bytes;
};

struct alignas(8) WgradPixel {
  int window;
  unsigned position;
};

// Shared memory starts with these, and the stages follow.
struct HaloWgradTables {
  unsigned zeros;  // 128 bytes.
  WgradPixel* pixels;
  TapPack* taps;
  unsigned end;

  CK_DEVICE HaloWgradTables(const HaloGrid& grid, int tap_packs) : zeros(first_line()) {
    pixels = shared_pointer<WgradPixel>(zeros + 128);
    taps = reinterpret_cast<TapPack*>(pixels + grid.padded_pixels);
    end = (shared_address(taps + tap_packs) + 127) & ~127u;
  }

  CK_DEVICE void fill(const HaloWgradParams& params, int tap_packs) const {
    if (threadIdx.x < 32) shared_pointer<unsigned>(zeros)[threadIdx.x] = 0;
    fill_tap_table(taps, tap_packs, params.taps);
#pragma unroll 1
    for (int i = threadIdx.x; i < params.grid.padded_pixels; i += blockDim.x) {
      pixels[i] = {window_of(params.grid, params.x, i), TileBounds::position(params.grid, i)};
    }
  }
};

template <class T, class Warp> class HaloWgradAccumulators {
  static constexpr int kMmasM = Warp::kMmasM, kMmasN = Warp::kMmasN, kCount = 4 * kMmasM * kMmasN;

 public:
  CK_DEVICE HaloWgradAccumulators(const HaloWgradParams& params, const HaloWgradTables& tables)
      : params_(params), tables_(tables) {
    const Coord warp(uniform_warp_index(), params.warp_tiles);
    first_output_ = warp.values[0] * 8 * kMmasN, first_pack_ = warp.values[1] * 2 * kMmasM;
    group_ = warp.values[2], split_ = warp.values[3];
  }

  // Pixels outside dy read zeros in the place of both operands, since x may be infinite there.
  CK_DEVICE void accumulate(unsigned x, unsigned dy, TileBounds bounds) {
    // A lane gives the address of one pixel, and of one half of the fragment's M or N.
    const int lane = threadIdx.x % 32;
    const int a_pixel = lane / 16 * 8 + lane % 8, a_half = lane / 8 % 2;
    const int b_pixel = lane % 16, b_half = lane / 16;
    int taps[kMmasM];
#pragma unroll
    for (int m = 0; m < kMmasM; ++m) taps[m] = tables_.taps[first_pack_ + 2 * m + a_half].halo;
    x += group_ * params_.merged_inputs * sizeof(T);
    dy += (group_ * params_.merged_outputs + first_output_) * sizeof(T);
#pragma unroll 1
    for (int k = 16 * split_; k < params_.grid.tile_pixels; k += 16 * params_.pixel_splits) {
      const bool has_b = bounds.has(tables_.pixels[k + b_pixel].position);
      const unsigned row = has_b ? dy + (k + b_pixel) * params_.dy.pixel_steps[0] : tables_.zeros;
      unsigned b[(kMmasN + 1) / 2][4];
#pragma unroll
      for (int n = 0; n < kMmasN; n += 2) {
        ldmatrix<true>(b[n / 2], swizzled(params_.dy, row + 16 * min(n + b_half, kMmasN - 1)));
      }
      const WgradPixel pixel = tables_.pixels[k + a_pixel];
      // As a factor that the compiler cannot see through, it costs each tap no instruction.
      const unsigned has_a = opaque(unsigned(bounds.has(pixel.position)));
      const unsigned window = has_a ? x + pixel.window : tables_.zeros;
#pragma unroll
      for (int m = 0; m < kMmasM; ++m) {
        unsigned a[4];
        ldmatrix<true>(a, swizzled(params_.x, window + has_a * taps[m]));
#pragma unroll
        for (int n = 0; n < kMmasN; ++n) {
          mma_m16n8<T>(sums_ + 4 * (m * kMmasN + n), a, b[n / 2] + n % 2 * 2);
        }
      }
    }
  }

  // Adds the other pixel splits' sums to those of the first, in turn.
  CK_DEVICE void reduce(Pack<float, 4>* shared) {
    const int threads = blockDim.x / params_.pixel_splits;
    shared += (threadIdx.x - split_ * threads) / 32 * 8 * kCount + threadIdx.x % 32;
#pragma unroll 1
    for (int split = 1; split < params_.pixel_splits; ++split) {
      __syncthreads();
      if (split_ == split) {
#pragma unroll
        for (int i = 0; i < kCount; i += 4) {
          store_vector(shared + 8 * i,
                       Pack<float, 4>{{sums_[i], sums_[i + 1], sums_[i + 2], sums_[i + 3]}});
        }
      }
      __syncthreads();
      if (split_ > 0) continue;
#pragma unroll
      for (int i = 0; i < kCount; i += 4) {
        const auto others = load_vector<Pack<float, 4>>(shared + 8 * i);
#pragma unroll
        for (int j = 0; j < 4; ++j) sums_[i + j] = ieee_add(sums_[i + j], others.values[j]);
      }
    }
  }

  CK_DEVICE void store(float* slice, int slab) const {
    if (split_ > 0) return;
    const int merged = slab * int(params_.warp_tiles[2].value) + group_;
    const int first_output = merged * params_.merged_outputs + first_output_ + 2 * lane_in_quad();
    slice += int64(first_output) * params_.output_stride;
#pragma unroll
    for (int row = 0; row < 2 * kMmasM; ++row) {
      const TapPack tap = tables_.taps[first_pack_ + row];
      int group = merged * params_.merged_inputs + tap.channel + quad_index();
      const int offset = tap.weight + take_digit(group, params_.inputs) * params_.input_stride;
      const unsigned outputs = group < params_.groups ? params_.outputs : 0;
      const unsigned in_group = first_output - group * outputs;
      float* first = opaque(slice + offset);
#pragma unroll
      for (int col = 0; col < 2 * kMmasN; ++col) {
        const int output = col / 2 * 8 + col % 2;
        const float sum = sums_[4 * (row / 2 * kMmasN + col / 2) + row % 2 * 2 + col % 2];
        if (in_group + output < outputs) first[output * params_.output_stride] = sum;
      }
    }
  }

 private:
  const HaloWgradParams& params_;
  const HaloWgradTables& tables_;
  int first_output_, first_pack_, group_, split_;
  float sums_[kCount] = {};
};

template <class T, class Warp>
CK_KERNEL conv_halo_wgrad(const T* x, const T* dy, float* workspace,
                          const HaloWgradParams& params) {
  if constexpr (kHasTensorCores) {
    const HaloGrid& grid = params.grid;
    const Division<int> block = divide<int>(blockIdx.x, grid.slabs);
    const int slab = block.remainder, slice = block.quotient;
    const int tap_packs = 2 * Warp::kMmasM * int(params.warp_tiles[1].value);
    const HaloWgradTables tables(grid, tap_packs);
    HaloWgradAccumulators<T, Warp> accumulators(params, tables);
    const auto load = [&](unsigned stage, const Coord& tile) {
      load_box(stage, x, params.x, tile, slab);
      load_box(stage + params.x_bytes, dy, params.dy, tile, slab);
    };
    const auto prepare = [&] { tables.fill(params, tap_packs); };
    for_each_tile(grid, tables.end, load, prepare, [&](unsigned stage, const Coord& tile) {
      accumulators.accumulate(stage, stage + params.x_bytes,
                              TileBounds(grid, tile, params.dy.sizes));
    });
    accumulators.reduce(shared_pointer<Pack<float, 4>>(tables.end));
    accumulators.store(workspace + slice * params.slice_size, slab);
  }
}

}  // namespace ck
