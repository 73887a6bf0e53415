// Products on the CUDA cores: for float64, for cards before sm_80, and for heads too large for the
// other collectives. Nothing is resident. Every operand passes through shared memory a panel at a
// time, so any head dimension fits.
#pragma once
#include "attention/fragment.cuh"
#include "attention/head_tile.cuh"
#include "attention/synchronous.cuh"

namespace ck {

template <class Config> class SimtCollective : public SynchronousCollective {
  using T = typename Config::T;
  using Real = typename Config::Real;
  static constexpr int kN = Config::kN, kPanelCols = sizeof(T) == 8 ? 16 : 32;
  // The K of one vector load.
  static constexpr int kStepK = 16 / sizeof(Real);

  struct Shared {
    HeadTile<T, Config::kM, kPanelCols> resident;
    HeadTile<T, kN, kPanelCols> streamed;
    SmemTile<Real, Config::kM, kN, true> p;
  };

 public:
  CK_DEVICE SimtCollective(const Operands<T>& operands, const AttentionParams& params,
                           const WorkTile<Config>& work)
      : operands_(operands), params_(params), work_(work) {}

  CK_DEVICE void acquire(Step step) { step_ = step; }

  // s = resident x streamed^T
  template <int kOperand> CK_DEVICE void multiply(Fragment<Real, kN>& s) {
    const HeadRows<T> resident = resident_rows<kOperand>(operands_, params_, work_);
#pragma unroll
    for (int i = 0; i < kN / 2; ++i) s[i] = 0;
#pragma unroll 1
    for (int col = 0; col < resident.cols; col += kPanelCols) {
      __syncthreads();
      shared().resident.template load<Config::kThreads>(resident.from_col(col));
      const auto& panel = load_streamed<kOperand>(col);
      add_product<kN, kPanelCols>(s, shared().resident.panels[0], [&](int n, int k, Pair b) {
        panel.template read<2>(n, k, b);
      });
    }
  }

  // sums += p x streamed
  template <int kOperand>
  CK_DEVICE void accumulate(Fragment<Real, Config::kDims[kOperand]>& sums,
                            const Fragment<Real, kN>& p) {
    // A warp reads only its own rows of p.
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kN / 2; i += 2) {
      shared().p.write(thread_row(0), thread_col() + col_offset(i), 8 * half_of_value(i),
                       Pack<Real, 2>{{p[i], p[i + 1]}});
    }
    // Left rolled for large heads, whose sums would not fit the registers anyway.
#pragma unroll(Config::kDims[kOperand] * sizeof(Real) <= 512 ? 4 : 1)
    for (int col = 0; col < Config::kDims[kOperand]; col += kPanelCols) {
      if (col >= params_.shape.dims[kOperand]) break;
      __syncthreads();
      const auto& panel = load_streamed<kOperand>(col);
      add_product<kPanelCols, kN>(sums + col / 2, shared().p, [&](int n, int k, Pair b) {
        Real rows[kStepK][2];
#pragma unroll
        for (int j = 0; j < kStepK; ++j) panel.template read<1>(k + j, n, rows + j);
#pragma unroll
        for (int j = 0; j < 2 * kStepK; ++j) b[j % 2][j / 2] = rows[j / 2][j % 2];
      });
    }
  }

 private:
  // kStepK of K for each of two columns of B.
  using Pair = Real (*)[kStepK];

  static CK_DEVICE Shared& shared() { return *static_cast<Shared*>(dynamic_shared_memory()); }

  template <int kOperand> CK_DEVICE const auto& load_streamed(int col) const {
    const HeadRows<T> rows = streamed_rows<kOperand>(operands_, params_, work_, step_);
    shared().streamed.template load<Config::kThreads>(rows.from_col(col));
    cp_async_commit();
    cp_async_wait(0);
    __syncthreads();
    return shared().streamed.panels[0];
  }

  // The product starts from zero, which keeps long sums accurate.
  template <int kCols, int kK, class Tile, class ReadB>
  static CK_DEVICE void add_product(Real* sums, const Tile& a_tile, ReadB read_b) {
    Fragment<Real, kCols> c = {};
#pragma unroll 1
    for (int k = 0; k < kK; k += kStepK) {
      Real a[2][kStepK], b[2][kStepK];
#pragma unroll
      for (int half = 0; half < 2; ++half) a_tile.template read<1>(thread_row(half), k, a + half);
#pragma unroll
      for (int first = 0; first < kCols / 2; first += 4) {
        read_b(thread_col() + col_offset(first), k, b);
#pragma unroll
        for (int n = 0; n < 4 * kStepK; ++n) {
          const int i = first + n % 4;
          c[i] = ieee_fma(a[half_of_value(i)][n / 4], b[i % 2][n / 4], c[i]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kCols / 2; ++i) sums[i] += c[i];
  }

  const Operands<T>& operands_;
  const AttentionParams& params_;
  const WorkTile<Config>& work_;
  Step step_;
};

}  // namespace ck
