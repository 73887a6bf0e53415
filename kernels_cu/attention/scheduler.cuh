// Which tiles of the logits a block computes. Those that a causal mask hides are skipped.
#pragma once
#include "attention/config.cuh"
#include "common/loops.cuh"

namespace ck {

// One streamed tile.
struct Step {
  int head;
  int first_col;
};

// kM resident rows of one head, and the columns that they meet. In a transposed pass they meet
// those of each query head of their group in turn.
template <class Config> struct WorkTile {
  int batch, head, first_row, split;
  Step first_step;
  int end_col, steps;

  static CK_DEVICE WorkTile at(int index, const AttentionParams& params) {
    const Schedule& schedule = params.schedule;
    const AttentionShape& shape = params.shape;
    WorkTile work;
    work.first_row = row_tile(take_digit(index, schedule.row_tiles), schedule) * Config::kM;
    work.split = take_digit(index, schedule.splits);
    work.head = take_digit(index, schedule.heads);
    work.batch = index;

    int begin = 0, end = shape.queries;
    if constexpr (Config::kIsTransposed) {
      begin = max(work.first_row - shape.diagonal, 0) / Config::kN * Config::kN;
    } else {
      end = min(min(work.first_row + Config::kM, shape.queries) + shape.diagonal, shape.keys);
    }
    const int all_tiles = ceil_div(max(end - begin, 0), Config::kN);
    const int share = divide(all_tiles + int(schedule.splits.value) - 1, schedule.splits).quotient;
    const int tiles = max(min(share, all_tiles - work.split * share), 0);
    const int group = shape.group.value;
    work.first_step = {
        Config::kIsTransposed ? work.head * group : divide(work.head, shape.group).quotient,
        begin + work.split * share * Config::kN};
    work.end_col = work.first_step.first_col + tiles * Config::kN;
    work.steps = Config::kIsTransposed ? tiles * group : tiles;
    return work;
  }

  CK_DEVICE Step after(Step step) const {
    step.first_col += Config::kN;
    const bool ends_head = Config::kIsTransposed && step.first_col == end_col;
    return ends_head ? Step{step.head + 1, first_step.first_col} : step;
  }

  template <class Visit> CK_DEVICE void for_each_step(Visit visit) const {
    Step step = first_step;
#pragma unroll 1
    for (int i = 0; i < steps; ++i, step = after(step)) visit(step);
  }

  CK_DEVICE int query_head(Step step) const { return Config::kIsTransposed ? step.head : head; }

 private:
  // Under a causal mask the longest go first. In pairs, the longest goes with the shortest, so that
  // a static schedule gives every block the same load.
  static CK_DEVICE int row_tile(int position, const Schedule& schedule) {
    const int last = schedule.row_tiles.value - 1;
    const int rank = schedule.span == 1 ? position
                     : position % 2     ? last - position / 2
                                        : position / 2;
    return Config::kIsTransposed ? rank : last - rank;
  }
};

// The static persistent tile scheduler.
template <class Config, class Visit>
CK_DEVICE void for_each_work_tile(const AttentionParams& params, Visit visit) {
  const int span = params.schedule.span;
#pragma unroll 1
  for (int index = blockIdx.x * span; index < params.schedule.work_tiles;) {
    visit(WorkTile<Config>::at(index, params));
    if (++index % 2 == 0 || span == 1) index += (gridDim.x - 1) * span;
  }
}

template <class Config> CK_DEVICE int row_count(const AttentionShape& shape) {
  return Config::kIsTransposed ? shape.keys : shape.queries;
}

template <class Config> CK_DEVICE int col_count(const AttentionShape& shape) {
  return Config::kIsTransposed ? shape.queries : shape.keys;
}

}  // namespace ck
