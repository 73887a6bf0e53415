// What the halo kernels share. They run narrow groups of a half type on mma.sync.
//
// An implicit GEMM loads each input pixel once for every tap, which a narrow N does not repay. Here
// a block loads a tile of pixels and its halo once, for a slab of neighbouring groups. ldmatrix
// takes an address for each row, so it gathers the im2col matrix from shared memory. That address
// is a pixel's offset plus a tap's, and a block works out a table of each.
//
// Arrays are channels-last, and a pack is 8 channels. Coordinates are (column, row, depth, image).
// _ops/conv/cuda/halo/tiles.py is the host's side.
#pragma once
#include "common/divisor.cuh"
#include "common/gemm/sm80/mma.cuh"
#include "common/gemm/types.cuh"
#include "common/pack.cuh"

namespace ck {

constexpr int kHaloStages = 2;

// The coordinates of an index, given the extents of all but the slowest.
struct Coord {
  int values[4];

  CK_DEVICE Coord(int index, const Divisor (&extents)[3]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] = i < 3 ? take_digit(index, extents[i]) : index;
  }

  template <class Stride> CK_DEVICE Stride dot(const Stride (&strides)[4]) const {
    Stride sum = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) sum += values[i] * strides[i];
    return sum;
  }
};

// The tiles of output pixels. A block takes every `blocks_per_slab`th. A table of pixels has
// `padded_pixels` entries.
struct HaloGrid {
  Divisor slabs;
  Divisor tile_counts[3];
  Divisor tile_extents[3];
  int tile_shape[4];
  int tile_pixels;
  int padded_pixels;
  int tile_count;
  int blocks_per_slab;
  int stage_bytes;
};

// Tests all four coordinates of a tile's pixel against the output's size at once. A position has a
// bit field for each, below a guard bit that is borrowed if the coordinate is too large.
class TileBounds {
  static constexpr unsigned kGuards = 1u << 10 | 1u << 17 | 1u << 24 | 1u << 31;
  static CK_DEVICE unsigned unit(int axis) { return axis == 0 ? 1 : 1u << (4 + 7 * axis); }

 public:
  static CK_DEVICE unsigned position(const HaloGrid& grid, int pixel) {
    const unsigned units[] = {unit(0), unit(1), unit(2), unit(3)};
    return Coord(min(pixel, grid.tile_pixels), grid.tile_extents).dot(units);
  }

  CK_DEVICE TileBounds(const HaloGrid& grid, const Coord& tile, const int (&sizes)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int extent = grid.tile_shape[i];
      last_ += (min(sizes[i] - tile.values[i] * extent, extent) - 1) * unit(i);
    }
  }

  CK_DEVICE bool has(unsigned position) const { return ((last_ - position) & kGuards) == kGuards; }

 private:
  unsigned last_ = kGuards;
};

// The part of an array that a tile reads. In shared memory it is dense, but for the swizzle.
// A thread loads one pack of every `row_step`th row.
struct HaloBox {
  int64 strides[4];
  int sizes[4];
  int starts[4];
  int tile_steps[4];
  int pixel_steps[4];  // In bytes of shared memory, between the windows of neighbouring outputs.
  Divisor slab_packs;
  Divisor row_packs;
  Divisor depth;
  int rows;
  int planes;
  int row_step;
  int array_packs;
  int swizzle_shift;
  int swizzle_mask;
};

// The offset in the box of a pixel's window.
CK_DEVICE int window_of(const HaloGrid& grid, const HaloBox& box, int pixel) {
  return Coord(min(pixel, grid.tile_pixels - 1), grid.tile_extents).dot(box.pixel_steps);
}

// The swizzle permutes the packs of each 128 bytes, to spread an ldmatrix over all banks.
CK_DEVICE void* swizzled(const HaloBox& box, unsigned address) {
  return shared_pointer<void>(address ^ (address >> box.swizzle_shift & box.swizzle_mask));
}

// The first address in shared memory at which such 128 bytes start.
CK_DEVICE unsigned first_line() { return (shared_address(dynamic_shared_memory()) + 127) & ~127u; }

// Starts to load a tile's box. Whatever is outside the array is zero-filled.
template <class T>
CK_DEVICE void load_box(unsigned shared, const T* array, const HaloBox& box, const Coord& tile,
                        int slab) {
  const auto start = [&](int axis) {
    return box.starts[axis] + tile.values[axis] * box.tile_steps[axis];
  };
  const auto has = [&](int axis, int at) { return unsigned(at) < unsigned(box.sizes[axis]); };
  const int row_packs = box.row_packs.value;
#pragma unroll 1
  for (int index = threadIdx.x; index < row_packs * box.row_step; index += blockDim.x) {
    const auto [first_row, in_row] = divide(index, box.row_packs);
    const auto [box_col, slab_pack] = divide(in_row, box.slab_packs);
    const int col = start(0) + box_col, pack = slab * int(box.slab_packs.value) + slab_pack;
    const T* column =
        array + 8 * pack + col * box.strides[0] + (start(1) + first_row) * box.strides[1];
#pragma unroll 1
    for (int plane = 0; plane < box.planes; ++plane) {
      const auto [box_image, box_depth] = divide(plane, box.depth);
      const int depth = start(2) + box_depth, image = start(3) + box_image;
      const bool is_valid = (pack < box.array_packs) & has(0, col) & has(2, depth) & has(3, image);
      const T* from = column + depth * box.strides[2] + image * box.strides[3];
      unsigned to = shared + 16 * (plane * box.rows * row_packs + index);
#pragma unroll 1
      for (int row = first_row; row < box.rows; row += box.row_step) {
        cp_async_zfill<false>(swizzled(box, to), from, is_valid & has(1, start(1) + row));
        from += box.row_step * box.strides[1], to += 16 * box.row_step * row_packs;
      }
    }
  }
}

// The double-buffered loop over a block's tiles. `load` and `compute` take a stage and a tile, and
// `prepare` runs while the first loads are in flight.
template <class Load, class Prepare, class Compute>
CK_DEVICE void for_each_tile(const HaloGrid& grid, unsigned stages, Load load, Prepare prepare,
                             Compute compute) {
  const auto start_loading = [&](int stage, int tile) {
    if (tile >= grid.tile_count) return;
    load(stages + stage * grid.stage_bytes, Coord(tile, grid.tile_counts));
    cp_async_commit();
  };
  int tile = divide<int>(blockIdx.x, grid.slabs).quotient;
  start_loading(0, tile);
  prepare();
#pragma unroll 1
  for (int stage = 0; tile < grid.tile_count; tile += grid.blocks_per_slab, stage ^= 1) {
    cp_async_wait(0);
    __syncthreads();
    start_loading(stage ^ 1, tile + grid.blocks_per_slab);
    compute(stages + stage * grid.stage_bytes, Coord(tile, grid.tile_counts));
  }
}

// A group's taps and input channels, in packs. Its coordinates are the pack, and the tap's column,
// row and depth. Offsets count bytes in the halo, and elements in the weights.
struct HaloTaps {
  Divisor extents[3];
  int halo_start;
  int halo_strides[4];
  int weight_start;
  int weight_strides[4];
  int packs;
};

// An entry of the table of taps. `channel` is its first in the group.
struct TapPack {
  int halo;
  int weight;
  int channel;
};

// Entries past the last pack repeat it, with a channel that no array has.
CK_DEVICE void fill_tap_table(TapPack* table, int count, const HaloTaps& taps) {
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    const Coord at(min(i, taps.packs - 1), taps.extents);
    table[i] = {taps.halo_start + at.dot(taps.halo_strides),
                taps.weight_start + at.dot(taps.weight_strides),
                i < taps.packs ? 8 * at.values[0] : 1 << 30};
  }
}

// A warp's kMmasM x kMmasN instructions of m16n8k16, for each of kGroups groups.
template <int kM, int kN, int kGroupCount> struct HaloWarpTile {
  static constexpr int kMmasM = kM, kMmasN = kN, kGroups = kGroupCount;
};

}  // namespace ck
