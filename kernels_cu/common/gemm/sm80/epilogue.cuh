// A block's epilogue, staged through shared memory so that stores are coalesced in any layout.
// gemm/epilogue_op.cuh says what it computes.
//
// D is M-major (kMMajor) or N-major. One store moves kWidth elements along that mode. It must be
// aligned, and may pass the last element only into padding.
#pragma once
#include "common/gemm/epilogue_op.cuh"
#include "common/gemm/types.cuh"
#include "common/layout.cuh"
#include "common/loops.cuh"
#include "common/reduce/warp.cuh"

namespace ck {

// M has up to four modes, and N one. These refer to kernel parameters, so they take no registers.
struct OutputLayout {
  const LayoutShape& m_shape;
  const LayoutStrides& m_strides;
  const int64& n_size;
  const int64& n_stride;
};

// It lives in shared memory. _blocks/gemm/sm80.py knows the size.
template <class Config, class Index, bool kMMajor, int kWidth> class Sm80Epilogue {
  using Real = Compute<typename Config::T>;
  using Sums = Pack<Real, kWidth>;
  // A staged row runs along D's major mode. Its padding avoids bank conflicts.
  static constexpr int kCols = kMMajor ? Config::kM : Config::kN;
  static constexpr int kRows = kMMajor ? Config::kN : Config::kM;
  static constexpr int kPitch = kCols + (kMMajor ? 4 : 8);

 public:
  // Where the block tile starts in D.
  struct Origin {
    Index m;
    Index n;
  };

  // From registers to shared memory, with the bias.
  template <class Accumulators, class Op>
  CK_DEVICE void stage(const Accumulators& accumulators, const Op& op, const OutputLayout& d,
                       Origin origin) {
    if (op.bias) {
      const Index last = (Op::kBiasForM ? d.m_shape.size : d.n_size) - 1;
      const auto bias_at = [&](int m, int n) {
        return widen(op.bias[min(Op::kBiasForM ? origin.m + m : origin.n + n, last)]);
      };
      accumulators.for_each_pair([&](int m, int n, Real sum, Real next) {
        put(m, n, ieee_add(sum, bias_at(m, n)), ieee_add(next, bias_at(m, n + 1)));
      });
    } else {
      accumulators.for_each_pair([&](int m, int n, Real sum, Real next) { put(m, n, sum, next); });
    }
    for (int i = threadIdx.x; i < Config::kM; i += Config::kThreads) {
      m_offsets_[i] = LayoutCoord<4, Index>(origin.m + i, d.m_shape).offset(d.m_strides);
    }
    __syncthreads();
  }

  // From shared to global memory. With several kSlices, each block of a cluster has staged one
  // split-K slice, and block `rank` adds up every kSlices'th row through distributed shared memory.
  template <int kSlices = 1, class Op>
  CK_DEVICE void store(const Op& op, const OutputLayout& d, Origin origin, int rank = 0) const {
    constexpr int kThreadsPerRow = threads_for(kCols / kWidth), kColStep = kThreadsPerRow * kWidth;
    constexpr int kRowStep = Config::kThreads / kThreadsPerRow * kSlices;
    const Index m_left = d.m_shape.size - origin.m, n_left = d.n_size - origin.n;
    const int cols = min(kMMajor ? m_left : n_left, Index(kCols));
    const int rows = min(kMMajor ? n_left : m_left, Index(kRows));
    const int first_row = threadIdx.x / kThreadsPerRow * kSlices + rank;
    const auto offset = [&](bool is_m, int i) {
      return is_m ? m_offsets_[i] : (origin.n + i) * Index(d.n_stride);
    };
    using Residual = RawPack<typename Op::Out, kWidth>;
    if constexpr (kSlices > 1) cluster_sync();
#pragma unroll 1
    for (int col = threadIdx.x % kThreadsPerRow * kWidth; col < cols; col += kColStep) {
      Op column = op.from(offset(kMMajor, col));
      column.d = opaque(column.d);
      const auto load_residual = [&](int row) {
        return column.template load_residual<kWidth>(offset(!kMMajor, row));
      };
      unrolled_for<(kRows > kRowStep ? 4 : 1)>(
          first_row, rows, kRowStep, load_residual, [&](int row, Residual residual) {
            column.store(offset(!kMMajor, row), total<kSlices>(row, col).values, residual);
          });
    }
    // A block's shared memory must outlive the others' reads. Their stores need not have landed.
    if constexpr (kSlices > 1) cluster_arrive(), cluster_wait();
  }

 private:
  // The largest power of two, up to a warp, that divides `packs`.
  static CK_DEVICE constexpr int threads_for(int packs) { return (packs | 32) & -(packs | 32); }

  CK_DEVICE void put(int m, int n, Real sum, Real next) {
    if constexpr (kMMajor) {
      staged_[n][m] = sum;
      staged_[n + 1][m] = next;
    } else {
      store_vector(&staged_[m][n], Pack<Real, 2>{sum, next});
    }
  }

  template <int kSlices> CK_DEVICE Sums total(int row, int col) const {
    const Real* own = &staged_[row][col];
    Real terms[kWidth][kSlices];
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const auto pack = load_vector<Sums>(kSlices > 1 ? map_shared_rank(own, slice) : own);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) terms[i][slice] = pack.values[i];
    }
    Sums sums;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums.values[i] = reduce(terms[i], IeeePlus{});
    return sums;
  }

  alignas(16) Real staged_[kRows][kPitch];
  Index m_offsets_[Config::kM];
};

}  // namespace ck
