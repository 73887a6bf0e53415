// What every GEMM's epilogue computes: D = function(sums + bias + residual).
// _blocks/gemm/epilogue.py is the host's side.
#pragma once
#include "common/pack.cuh"
#include "common/slopes.cuh"

namespace ck {

// Whether there is a residual, whether slopes are saved, and whether the bias is for M and not N.
template <bool kHasResidual, bool kSavesSlopes, bool kHasBiasForM> struct Fusions {
  static constexpr bool kResidual = kHasResidual, kSlopes = kSavesSlopes, kBiasForM = kHasBiasForM;
};

// `bias` may be null. `residual` and `slopes` have D's strides, and are aligned as well as it is.
template <class Fused, class Element, class Bias, class Function> struct EpilogueOp : Fused {
  using Out = Element;
  using Real = Compute<Out>;

  Out* d;
  const Bias* bias;
  const Out* residual;
  Out* slopes;
  Function function;

  CK_DEVICE EpilogueOp(Fused, Out* d, const Bias* bias, const Out* residual, Out* slopes,
                       Function function)
      : d(d), bias(bias), residual(residual), slopes(slopes), function(function) {}

  // For the part of D that starts at `offset`.
  CK_DEVICE EpilogueOp from(int64 offset) const {
    return {Fused{}, d + offset, bias, residual + offset, slopes + offset, function};
  }

  CK_DEVICE Out value(Real z) const { return narrow<Out>(function.value(z)); }
  CK_DEVICE Out slope(Real z) const { return saved_slope<Out>(function, z); }

  template <int kWidth> CK_DEVICE RawPack<Out, kWidth> load_residual(int64 offset) const {
    RawPack<Out, kWidth> pack{};
    if constexpr (Fused::kResidual) pack.load(residual + offset);
    return pack;
  }

  // `sums` include the bias.
  template <int kWidth>
  CK_DEVICE void store(int64 offset, const Real* sums, RawPack<Out, kWidth> addends) const {
    Pack<Out, kWidth> results, saved;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const Real z = Fused::kResidual ? ieee_add(sums[i], widen(addends[i])) : sums[i];
      results.values[i] = value(z);
      if constexpr (Fused::kSlopes) saved.values[i] = slope(z);
    }
    store_vector(d + offset, results);
    if constexpr (Fused::kSlopes) store_vector(slopes + offset, saved);
  }
};

}  // namespace ck
