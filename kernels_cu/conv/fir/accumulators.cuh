// A thread's run of consecutive results, and the FMAs that slide a row of the filter along it.
#pragma once
#include "common/reduce/warp.cuh"
#include "conv/fir/numbers.cuh"

namespace ck {

// With a footprint, taps of weight 0 are left out, so that they spread no NaN. kInOrder also rounds
// as SciPy does, where truncating to an integer would show any difference.
enum FirSummation { kAllTaps, kFootprint, kInOrder };

// Results, signal and filter move in 16-byte packs. An odd kPacks keeps neighbouring lanes' runs in
// different banks.
template <class Value, int kPacks, bool kRealFilter, int kSummation> class FirAccumulators {
 public:
  using Real = RealOf<Value>;
  static constexpr int kPack = 16 / sizeof(Value), kResults = kPacks * kPack, kChunk = 4 * kPack;

  // Whether a tile of the filter has taps to leave out. The whole warp must call this.
  static CK_DEVICE bool has_holes(const Value* filter, int rows, int cols, int pitch) {
    if (kSummation != kFootprint) return kSummation == kInOrder;
    bool found = false;
#pragma unroll 1
    for (unsigned tap = threadIdx.x % 32; tap < rows * cols; tap += 32) {
      found |= is_left_out(filter[tap / cols * pitch + tap % cols]);
    }
    return __any_sync(~0u, found);
  }

  // results[i] += signal[i + k] * filter[k], for k below `taps`. Both rows are aligned to a pack.
  // `sign` multiplies the filter's imaginary parts. kHasHoles takes a branch for each tap.
  template <bool kHasHoles>
  CK_DEVICE void correlate(const Value* signal, const Value* filter, int taps, Real sign) {
#pragma unroll 1
    for (int k = 0; k < taps; k += kChunk) {
      if (taps - k >= kChunk) {
        add_chunk<true, kHasHoles>(signal + k, filter + k, kChunk, sign);
      } else {
        add_chunk<false, kHasHoles>(signal + k, filter + k, taps - k, sign);
      }
      chained_ += min(taps - k, kChunk);
      if (kSummation != kInOrder && chained_ >= kMaxChain) carry();
    }
  }

  CK_DEVICE void store(Value* shared) const {
#pragma unroll
    for (int first = 0; first < kResults; first += kPack) {
      Pack<Value, kPack> pack;
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        pack.values[i] = convert<Value>(Complex<Real>{sum(re_[first + i]), sum(im_[first + i])});
      }
      store_vector(shared + first, pack);
    }
  }

 private:
  // Terms are chained onto each Kahan sum's compensation, and carried into its total this often.
  static constexpr int kMaxChain = 128;

  static CK_DEVICE Real sum(const KahanSum<Real>& parts) {
    return ieee_add(parts.total, parts.compensation);
  }

  static CK_DEVICE void chain(KahanSum<Real>& parts, Real a, Real b) {
    Real& sum = parts.compensation;
    // kInOrder is compiled with --fmad=false, so that the product is rounded.
    sum = kSummation == kInOrder ? sum + a * b : ieee_fma(a, b, sum);
  }

  static CK_DEVICE bool is_left_out(Value weight) {
    if (kSummation == kInOrder) return !(fabs(real_part(weight)) > 0x1p-52);
    return real_part(weight) == 0 && imag_part(weight) == 0;
  }

  CK_DEVICE void carry() {
    chained_ = 0;
#pragma unroll
    for (int i = 0; i < kResults; ++i) {
      re_[i].add(0);
      if (kIsComplex<Value>) im_[i].add(0);
    }
  }

  // A partial chunk stops at its last tap. Padding it with zero weights would spread NaN.
  template <bool kIsWhole, bool kHasHoles>
  CK_DEVICE void add_chunk(const Value* signal, const Value* filter, int taps, Real sign) {
    using Values = Pack<Value, kPack>;
    Values window[kPacks + kChunk / kPack], weights;
#pragma unroll
    for (int n = 0; n < kPacks; ++n) window[n] = load_vector<Values>(signal + n * kPack);
#pragma unroll
    for (int k = 0; k < kChunk; ++k) {
      if (!kIsWhole && k >= taps) return;
      if (k % kPack == 0) {
        window[kPacks + k / kPack] = load_vector<Values>(signal + kResults + k);
        weights = load_vector<Values>(filter + k);
      }
      const Value weight = weights.values[k % kPack];
      if (kHasHoles && is_left_out(weight)) continue;
#pragma unroll
      for (int i = 0; i < kResults; ++i) {
        const Value x = window[(i + k) / kPack].values[(i + k) % kPack];
        chain(re_[i], real_part(x), real_part(weight));
        if constexpr (kIsComplex<Value>) chain(im_[i], x.im, weight.re);
        if constexpr (!kRealFilter) {
          chain(re_[i], x.im, -sign * weight.im);
          chain(im_[i], x.re, sign * weight.im);
        }
      }
    }
  }

  KahanSum<Real> re_[kResults], im_[kResults];
  int chained_ = 0;
};

}  // namespace ck
