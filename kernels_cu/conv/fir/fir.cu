// An FIR filter of any length: result[i, j] = the sum of signal[i + a, j + b] * filter[a, b].
//
// The taps are a run-time loop over unrolled chunks, so one kernel serves every length. It also
// serves all three passes: dgrad steps backwards through its signal and its result, and in wgrad
// the filter is dy. A stride or a dilation is a polyphase decomposition. See params.cuh.
//
// A stage brings a tile of the filter, and the signal's tile with its halo, into shared memory.
// Where the result tile has too few runs for the block, threads split the stage too (split-K), and
// the epilogue adds their partial sums in a fixed order.
#include "common/activations.cuh"
#include "conv/fir/accumulators.cuh"
#include "conv/fir/tile_copy.cuh"

namespace ck {

// The signal's constant boundary, and the factors of the imaginary parts, which conjugate if -1.
struct FirConstants {
  double fill[2];
  float filter_sign;
  float result_sign;
};

// How many of a stage's taps along an axis lie within the filter.
template <class Index>
CK_DEVICE int taps_along(const FirParams& params, int axis, const Index* filter_origin) {
  const FirTile& tile = params.tiles[kFilter];
  const Index left = Index(tile.sizes[axis]) - filter_origin[axis];
  if (left <= 0) return 0;
  return min(divide(left - 1, params.filter_steps[axis]).quotient + 1, Index(tile.extents[axis]));
}

template <class Index> CK_DEVICE bool is_all_padding(const FirTile& tile, const Index* origin) {
  bool misses = false;
#pragma unroll
  for (int axis = 0; axis < kOffset; ++axis) {
    const Index last = origin[axis] + (tile.extents[axis] - 1) * Index(tile.steps[axis]);
    misses |= max(origin[axis], last) < 0 || min(origin[axis], last) >= Index(tile.sizes[axis]);
  }
  return misses;
}

// Adds the splits' tiles of `size` values onto the first.
template <class Value> CK_DEVICE void add_splits(Value* partials, int size, int splits) {
  using Real = RealOf<Value>;
#pragma unroll 1
  for (int index = threadIdx.x; index < size; index += blockDim.x) {
    Complex<Real> sum{};
#pragma unroll 4
    for (int split = 0; split < splits; ++split) {
      const Value partial = partials[split * size + index];
      sum = {ieee_add(sum.re, real_part(partial)), ieee_add(sum.im, Real(imag_part(partial)))};
    }
    partials[index] = convert<Value>(sum);
  }
  __syncthreads();
}

// Arithmetic is done in Value. T is the real type whose precision the activation aims at.
template <class Signal, class Filter, class Bias, class Result, class Value, class T, class Index,
          class Function, int kPacks, int kSummation>
CK_KERNEL conv_fir(const Signal* signal, const Filter* filter, const Bias* bias, Result* result,
                   const FirParams& params, const FirConstants& constants, Compute<T> first,
                   Compute<T> second) {
  using Sums = FirAccumulators<Value, kPacks, !kIsComplex<Filter>, kSummation>;
  using Real = RealOf<Value>;
  const FirTile &signal_tile = params.tiles[kSignal], &filter_tile = params.tiles[kFilter];
  const FirTile& result_tile = params.tiles[kResult];
  Value* const shared_signal = static_cast<Value*>(dynamic_shared_memory());
  Value* const shared_filter = shared_signal + signal_tile.extents[kRow] * signal_tile.pitch;

  const auto [tile, slice] = divide(Index(blockIdx.x), params.slices);
  const auto origins = FirOrigins<Index>(params).moved(params, 0, params.grid_modes, tile);
  const Index* const result_origin = origins.at[kResult];
  if (!is_within(result_origin[kDepth], result_tile.sizes[kDepth])) return;

  const auto [split, run] = divide(int(threadIdx.x), params.runs);
  const TilePlace place = place_of(run, params.run_layout);
  const auto [row_split, col_split] = divide(split, params.col_splits);
  const bool has_work = row_split < params.row_splits;
  const int first_col = place.col * Sums::kResults, first_tap = col_split * params.taps_per_split;

  Sums sums;
  const Value fill = convert<Value>(Complex<double>{constants.fill[0], constants.fill[1]});
  const Index first_stage = slice * Index(params.stages_per_slice);
  const Index stop_stage = min(first_stage + Index(params.stages_per_slice), Index(params.stages));
#pragma unroll 1
  for (Index stage = first_stage; stage < stop_stage; ++stage) {
    const auto at = origins.moved(params, params.grid_modes, params.mode_count, stage);
    const int rows = taps_along(params, kRow, at.at[kFilter]);
    const int cols = taps_along(params, kCol, at.at[kFilter]);
    if (rows == 0 || cols == 0 || taps_along(params, kDepth, at.at[kFilter]) == 0) continue;
    if (params.skips_padding && is_all_padding(signal_tile, at.at[kSignal])) continue;

    load_signal(shared_signal, signal, signal_tile, at.at[kSignal], params.boundaries, fill);
    load_filter(shared_filter, filter, filter_tile, at.at[kFilter]);
    wait_for_loads();
    const int taps = has_work ? min(cols - first_tap, params.taps_per_split) : 0;
    const bool has_holes = Sums::has_holes(shared_filter, rows, cols, filter_tile.pitch);
#pragma unroll 1
    for (int row = row_split; row < rows; row += params.row_splits) {
      const Value* cells = shared_signal + (place.row + row) * signal_tile.pitch + first_col;
      const Value* weights = shared_filter + row * filter_tile.pitch + first_tap;
      if (has_holes) {
        sums.template correlate<true>(cells + first_tap, weights, taps, constants.filter_sign);
      } else {
        sums.template correlate<false>(cells + first_tap, weights, taps, constants.filter_sign);
      }
    }
    __syncthreads();
  }

  // The results pass through shared memory too, so that their stores are coalesced.
  Value* const partials = shared_signal;
  const int split_stride = result_tile.extents[kRow] * result_tile.pitch;
  const int splits = params.row_splits * int(params.col_splits.value);
  if (has_work) {
    sums.store(partials + split * split_stride + place.row * result_tile.pitch + first_col);
  }
  __syncthreads();
  if (splits > 1) add_splits(partials, split_stride, splits);
  const Value addend = bias ? convert<Value>(bias[origins.at[kBias][kOffset]]) : Value{};
  result += slice * Index(params.slice_stride);
  store_result(result, partials, result_tile, result_origin, [&](Value sum) {
    return Complex<Real>{
        Function{{first, second}}.value(ieee_add(real_part(sum), real_part(addend))),
        ieee_fma(Real(imag_part(sum)), Real(constants.result_sign), Real(imag_part(addend)))};
  });
}

}  // namespace ck
