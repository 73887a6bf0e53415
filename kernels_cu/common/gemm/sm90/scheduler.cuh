// The persistent tile scheduler. There is at most one block for each SM, and each strides over the
// work tiles. The schedule is static, so producers and consumers follow it without communicating.
#pragma once
#include "common/gemm/sm90/params.cuh"

namespace ck {

// One split-K slice of the tile of D that starts at (m, n).
struct WorkTile {
  int batch, subproblem, m, n, slice, first_k_tile, k_tiles;
};

template <class Config, class Visit>
CK_DEVICE void for_each_work_tile(const Sm90Params& params, Visit visit) {
#pragma unroll 1
  for (int index = blockIdx.x; index < params.work_tiles; index += gridDim.x) {
    int rest = index;
    const int in_group = take_digit(rest, params.group_tiles);
    const int n = take_digit(rest, params.n_tiles) * Config::kN;
    const int subproblem = take_digit(rest, params.subproblem_count);
    const int group = take_digit(rest, params.m_groups);
    const int m = (group * int(params.group_tiles.value) + in_group) * Config::kM;
    const auto [batch, slice] = divide(rest, params.slices);
    const Sm90Subproblem& problem = params.subproblems[subproblem];
    const int first = slice * problem.k_tiles_per_slice;
    if (m >= int(problem.m_shape.size)) continue;
    const int k_tiles = min(problem.k_tiles_per_slice, problem.k_tiles - first);
    visit(WorkTile{batch, subproblem, m, n, slice, first, k_tiles});
  }
}

}  // namespace ck
