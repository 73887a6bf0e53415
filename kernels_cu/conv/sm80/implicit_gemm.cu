// fprop, dgrad or wgrad as the implicit GEMM of params.cuh, on any card.
//
// A block computes one tile of one group, over one split-K slice. With several slices, `d` is the
// split-K workspace, and the epilogue only stores.
// An input element is read once for each tap and each tile of N, mostly from L2.
#include "common/activations.cuh"
#include "common/gemm/sm80/epilogue.cuh"
#include "common/gemm/sm80/main_loop.cuh"
#include "common/gemm/sm80/strided_loader.cuh"
#include "conv/sm80/im2col_loader.cuh"

namespace ck {

// How A, B and D lie in memory, and whether A is cached in L1.
template <bool kA, bool kB, bool kCached, bool kD, int kStorePack> struct Im2colLayouts {
  static constexpr bool kKMajorA = kA, kKMajorB = kB, kThroughL1 = kCached, kMMajorD = kD;
  static constexpr int kStoreWidth = kStorePack;
};

template <class T, class Out, class Bias, class Index, class Config, class Layouts, class Function,
          class Fused>
CK_KERNEL conv_implicit_gemm_sm80(const T* a, const T* b, Out* d, const Bias* bias,
                                  const Out* residual, Out* slopes, const Im2colParams& params,
                                  Compute<T> first, Compute<T> second) {
  const auto n_tile = divide<int>(blockIdx.x, params.n_tiles);
  const auto group = divide(n_tile.quotient, params.groups);
  const auto subproblem = divide(group.quotient, params.subproblem_count);
  const auto m_tile = divide(subproblem.quotient, params.m_tiles);
  const Im2colSubproblem& problem = params.subproblems[subproblem.remainder];
  const Im2colStrides& strides = params.strides;
  const Index m = Index(m_tile.remainder) * Config::kM;
  const Index n = Index(n_tile.remainder) * Config::kN, slice = m_tile.quotient;
  if (m >= Index(problem.m.shape.size)) return;

  const Im2colLoader<Config, Index, Layouts::kKMajorA, Layouts::kThroughL1> a_loader(
      a + group.remainder * strides.a_group, problem, m);
  const StridedLoader<Config, Index, Config::kN, Layouts::kKMajorB> b_loader(
      b + group.remainder * strides.b_group, problem.k.shape, problem.k.other, n, params.n_size,
      strides.b_n);
  const Index slice_k = Index(problem.k_tiles_per_slice) * Config::kK;
  Index k = slice * slice_k;
  const Index k_end = min(k + slice_k, Index(problem.k.shape.size));
  const int k_tiles = (k_end - k + Config::kK - 1) / Config::kK;

  using Stage = Sm80Stage<Config, Layouts::kKMajorA, Layouts::kKMajorB>;
  auto& stages = *static_cast<Stage(*)[Config::kStages]>(dynamic_shared_memory());
  const auto accumulators = main_loop<Config>(stages, k_tiles, [&](Stage& stage) {
    a_loader.load(stage.a, k);
    b_loader.load(stage.b, k);
    k += Config::kK;
  });
  __syncthreads();

  using Epilogue = Sm80Epilogue<Config, Index, Layouts::kMMajorD, Layouts::kStoreWidth>;
  Epilogue& epilogue = *static_cast<Epilogue*>(dynamic_shared_memory());
  if (bias) bias += group.remainder * params.n_size;
  const auto op = EpilogueOp(Fused{}, d, bias, residual, slopes, Function{{first, second}})
                      .from(group.remainder * strides.d_group + slice * strides.d_slice);
  const OutputLayout d_layout{problem.m.shape, problem.m.other, params.n_size, strides.d_n};
  epilogue.stage(accumulators, op, d_layout, {m, n});
  epilogue.store(op, d_layout, {m, n});
}

}  // namespace ck
