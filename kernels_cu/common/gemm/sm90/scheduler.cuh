// The persistent tile scheduler. There is at most one block for each SM, and each strides over the
// work tiles. The schedule is static, so producers and consumers follow it without communicating.
#pragma once
#include "common/gemm/sm90/params.cuh"

namespace ck {

// One split-K slice of the tile of D that starts at (m, n).
struct WorkTile {
  int subproblem, m, n, slice, first_k_tile, k_tiles;
};

template <class Config, class Visit>
CK_DEVICE void for_each_work_tile(const Sm90Params& params, Visit visit) {
#pragma unroll 1
  for (int index = blockIdx.x; index < params.work_tiles; index += gridDim.x) {
    int slice = index;
    const int n = take_digit(slice, params.n_tiles) * Config::kN;
    const int subproblem = take_digit(slice, params.subproblem_count);
    const int m = take_digit(slice, params.m_tiles) * Config::kM;
    const Sm90Subproblem& problem = params.subproblems[subproblem];
    const int first = slice * problem.k_tiles_per_slice;
    if (m >= int(problem.m_shape.size)) continue;
    const int k_tiles = min(problem.k_tiles_per_slice, problem.k_tiles - first);
    visit(WorkTile{subproblem, m, n, slice, first, k_tiles});
  }
}

}  // namespace ck
