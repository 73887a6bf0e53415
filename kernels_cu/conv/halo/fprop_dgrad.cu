// fprop or dgrad from a halo tile. See tiles.cuh.
//
// M is a tile's pixels, N a group's output channels, and K its taps and input channels. A block
// keeps its slab's weights in shared memory. One halo serves every sub-convolution of a dgrad.
#include "common/activations.cuh"
#include "common/gemm/epilogue_op.cuh"
#include "common/loops.cuh"
#include "conv/halo/tiles.cuh"

namespace ck {

// Each starts a new k-block, which is two packs.
struct HaloSubConv {
  HaloTaps taps;
  int64 output_start;
  int output_sizes[4];
  int first_k_block;
};

// An n-tile is 8 output channels. The weights' strides are those of group, output and input.
struct HaloParams {
  HaloGrid grid;
  HaloBox halo;
  HaloSubConv subconvs[8];
  int64 output_tile_strides[4];
  int output_strides[4];
  Divisor slab_n_tiles;
  Divisor group_n_tiles;
  Divisor warp_tiles_n;
  Divisor warp_tiles_m;
  int weight_strides[3];
  int subconv_count;
  int k_blocks;
  int n_tiles;
  int inputs;
  int group_bytes;
};

// Its offset is from the tile's first pixel.
struct alignas(8) OutputPixel {
  int offset;
  unsigned position;
};

// What follows the stages in shared memory, and serves all of a block's tiles.
struct HaloTables {
  unsigned* weights;  // B fragments, in the order (k-block, n-tile, lane, word).
  float* biases;
  OutputPixel* outputs;
  int* windows;
  TapPack* taps;

  CK_DEVICE HaloTables(unsigned address, const HaloParams& params) {
    const int n_tiles = params.slab_n_tiles.value, pixels = params.grid.padded_pixels;
    weights = shared_pointer<unsigned>(address);
    biases = reinterpret_cast<float*>(weights + 64 * params.k_blocks * n_tiles);
    outputs = reinterpret_cast<OutputPixel*>(biases + 8 * n_tiles);
    windows = reinterpret_cast<int*>(outputs + pixels);
    taps = reinterpret_cast<TapPack*>(windows + pixels);
  }

  CK_DEVICE void fill_offsets(const HaloParams& params) const {
    const HaloGrid& grid = params.grid;
#pragma unroll 1
    for (int s = 0; s < params.subconv_count; ++s) {
      const HaloSubConv& subconv = params.subconvs[s];
      const int packs = subconv.taps.packs;
      fill_tap_table(taps + 2 * subconv.first_k_block, packs + packs % 2, subconv.taps);
    }
#pragma unroll 1
    for (int i = threadIdx.x; i < grid.padded_pixels; i += blockDim.x) {
      const Coord pixel(min(i, grid.tile_pixels - 1), grid.tile_extents);
      outputs[i] = {pixel.dot(params.output_strides), TileBounds::position(grid, i)};
      windows[i] = window_of(grid, params.halo, i);
    }
  }

  // The weights may have any layout, and be float32. This needs the table of taps.
  template <class T, class Weight>
  CK_DEVICE void gather_weights(const Weight* w, const HaloParams& params, int first_n_tile) const {
    struct Pair {
      Loaded<Weight> low, high;
    };
    const int n_tiles = params.slab_n_tiles.value, in_pack = 2 * lane_in_quad();
    const auto& strides = params.weight_strides;
    unrolled_for<10>(
        uniform_warp_index(), 2 * params.k_blocks * n_tiles, blockDim.x / 32,
        [&](int i) {
          int group = min(first_n_tile + take_digit(i, params.slab_n_tiles), params.n_tiles - 1);
          const int output = 8 * take_digit(group, params.group_n_tiles) + quad_index();
          const int channel = taps[i].channel + in_pack;
          const int at =
              taps[i].weight + group * strides[0] + output * strides[1] + in_pack * strides[2];
          Pair pair{};
          if (channel < params.inputs) pair.low = as_loaded(w[at]);
          if (channel + 1 < params.inputs) pair.high = as_loaded(w[at + strides[2]]);
          return pair;
        },
        [&](int i, Pair pair) {
          const int n_tile = take_digit(i, params.slab_n_tiles);
          const int fragment = i / 2 * n_tiles + n_tile;
          const Pack<T, 2> rounded{{narrow<T>(widen_loaded<Weight>(pair.low)),
                                    narrow<T>(widen_loaded<Weight>(pair.high))}};
          store_vector(weights + 64 * fragment + threadIdx.x % 32 * 2 + i % 2, rounded);
        });
  }
};

// A warp's part of one tile and sub-convolution, from pixel `m` and the slab's `n_tile` on.
template <class T, class Warp> class HaloAccumulators {
  static constexpr int kMmasM = Warp::kMmasM, kNTiles = Warp::kGroups * Warp::kMmasN;

 public:
  CK_DEVICE HaloAccumulators(const HaloParams& params, const HaloTables& tables, int m, int n_tile)
      : params_(params), tables_(tables), m_(m), n_tile_(n_tile) {}

  CK_DEVICE void accumulate(unsigned halo, const HaloSubConv& subconv) {
    const int group = divide(n_tile_, params_.group_n_tiles).quotient, lane = threadIdx.x % 32;
    unsigned windows[kMmasM];
#pragma unroll
    for (int i = 0; i < kMmasM; ++i) {
      windows[i] = halo + group * params_.group_bytes + tables_.windows[m_ + 16 * i + lane % 16];
    }
    const int k_block_words = 64 * int(params_.slab_n_tiles.value), packs = subconv.taps.packs;
    const unsigned* weights =
        tables_.weights + subconv.first_k_block * k_block_words + 64 * n_tile_ + 2 * lane;
    const TapPack* taps = tables_.taps + 2 * subconv.first_k_block + lane / 16;
#pragma unroll 3
    for (int i = 0; i < packs / 2; ++i, weights += k_block_words, taps += 2) {
      add_k_block<true>(windows, taps->halo, weights);
    }
    if (packs % 2) add_k_block<false>(windows, taps->halo, weights);
  }

  // `op` starts at the tile's first pixel and the slab's first channel. The slab has `n_tiles`.
  template <class Op> CK_DEVICE void store(const Op& op, TileBounds bounds, int n_tiles) const {
#pragma unroll
    for (int n = 0; n + 1 < kNTiles; n += 2) {
      // Neighbouring lanes trade pairs, so that a quad writes a whole 32-byte sector.
      const bool is_odd = threadIdx.x % 2;
      const int channel = 8 * (n_tile_ + n + is_odd) + lane_in_quad() / 2 * 4;
      store_rows<4>(op, bounds, channel, n_tiles, [&](int row, float* sums) {
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const float left = sum(row, n, i), right = sum(row, n + 1, i);
          const float got = __shfl_xor_sync(~0u, is_odd ? left : right, 1);
          sums[i] = is_odd ? got : left, sums[2 + i] = is_odd ? right : got;
        }
      });
    }
    if constexpr (kNTiles % 2) {
      const int channel = 8 * (n_tile_ + kNTiles - 1) + 2 * lane_in_quad();
      store_rows<2>(op, bounds, channel, n_tiles, [&](int row, float* sums) {
        sums[0] = sum(row, kNTiles - 1, 0), sums[1] = sum(row, kNTiles - 1, 1);
      });
    }
  }

 private:
  CK_DEVICE float sum(int row, int n, int col) const {
    return sums_[row / 2][n][row % 2 * 2 + col];
  }

  // A k-block that is not whole has only its first pack.
  template <bool kIsWhole>
  CK_DEVICE void add_k_block(const unsigned (&windows)[kMmasM], int tap, const unsigned* weights) {
    RawPack<T, 4> b[kNTiles];
#pragma unroll
    for (int n = 0; n < kNTiles; ++n) b[n].load(weights + 64 * n);
#pragma unroll
    for (int i = 0; i < kMmasM * Warp::kGroups; ++i) {
      const int m = i % kMmasM, group = i / kMmasM;
      unsigned a[4];
      ldmatrix<false>(a, swizzled(params_.halo, windows[m] + tap + group * params_.group_bytes));
      if (!kIsWhole) a[2] = a[3] = 0;
#pragma unroll
      for (int j = 0; j < Warp::kMmasN; ++j) {
        const int n = group * Warp::kMmasN + j;
        mma_m16n8<T>(sums_[m][n], a, b[n].words);
      }
    }
  }

  // `read(row, sums)` gives kWidth channels of each of this thread's pixels.
  template <int kWidth, class Op, class Read>
  CK_DEVICE void store_rows(const Op& op, TileBounds bounds, int channel, int n_tiles,
                            Read read) const {
    const auto biases = load_vector<Pack<float, kWidth>>(tables_.biases + channel);
#pragma unroll
    for (int row = 0; row < 2 * kMmasM; ++row) {
      const OutputPixel pixel = tables_.outputs[m_ + 8 * row + quad_index()];
      float sums[kWidth];
      read(row, sums);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sums[i] = ieee_add(sums[i], biases.values[i]);
      if (bounds.has(pixel.position) & (channel < 8 * n_tiles)) {
        const int offset = pixel.offset + channel;
        op.store(offset, sums, op.template load_residual<kWidth>(offset));
      }
    }
  }

  const HaloParams& params_;
  const HaloTables& tables_;
  int m_, n_tile_;
  float sums_[kMmasM][kNTiles][4] = {};
};

template <class T, class Weight, class Out, class Bias, class Warp, class Function, class Fused>
CK_KERNEL conv_halo(const T* input, const Weight* w, Out* output, const Bias* bias,
                    const Out* residual, Out* slopes, const HaloParams& params, float first,
                    float second) {
  if constexpr (kHasTensorCores) {
    const HaloGrid& grid = params.grid;
    const int slab = divide<int>(blockIdx.x, grid.slabs).remainder;
    const int slab_n_tiles = params.slab_n_tiles.value, first_n_tile = slab * slab_n_tiles;
    const int n_tiles = min(slab_n_tiles, params.n_tiles - first_n_tile);
    const unsigned stages = first_line();
    const HaloTables tables(stages + kHaloStages * grid.stage_bytes, params);
    const EpilogueOp op(Fused{}, output, bias, residual, slopes, Function{{first, second}});

    const auto load = [&](unsigned halo, const Coord& tile) {
      load_box(halo, input, params.halo, tile, slab);
    };
    const auto prepare = [&] {
      tables.fill_offsets(params);
      __syncthreads();
      tables.gather_weights<T>(w, params, first_n_tile);
#pragma unroll 1
      for (int i = threadIdx.x; i < 8 * slab_n_tiles; i += blockDim.x) {
        tables.biases[i] = bias && i < 8 * n_tiles ? widen(bias[8 * first_n_tile + i]) : 0;
      }
    };
    const int warp_tiles =
        params.subconv_count * int(params.warp_tiles_m.value * params.warp_tiles_n.value);
    for_each_tile(grid, stages, load, prepare, [&](unsigned halo, const Coord& tile) {
      const int64 origin = tile.dot(params.output_tile_strides) + 8 * first_n_tile;
#pragma unroll 1
      for (int index = uniform_warp_index(); index < warp_tiles; index += blockDim.x / 32) {
        int rest = index;
        const int n_tile = take_digit(rest, params.warp_tiles_n) * Warp::kGroups * Warp::kMmasN;
        const int m = take_digit(rest, params.warp_tiles_m) * 16 * Warp::kMmasM;
        const HaloSubConv& subconv = params.subconvs[rest];
        HaloAccumulators<T, Warp> accumulators(params, tables, m, n_tile);
        accumulators.accumulate(halo, subconv);
        accumulators.store(op.from(origin + subconv.output_start),
                           TileBounds(grid, tile, subconv.output_sizes), n_tiles);
      }
    });
  }
}

}  // namespace ck
