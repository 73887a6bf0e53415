// The product of implicit_gemm.cu for sm_90a, and for one group.
//
// There is a block for each multiprocessor, and it goes through many tiles. Its first warpgroup
// copies ahead, so the next tile's stages arrive while the teams write out the last one.
#include "common/activations.cuh"
#include "common/gemm/sm90/team_sums.cuh"
#include "conv/boxes.cuh"
#include "conv/team_epilogue.cuh"

namespace ck {

// `offset` is that of a row in the result.
struct BoxedPhase {
  Operand left;
  Operand right;
  Radix rows;
  Linear offset;
  int stages;
  int stages_in_part;
};

// Tasks go through the tiles of a row first, then the phases, the rows and the parts of the depth.
struct Schedule {
  int tasks;
  int cols;
  int64 out_col;
  int64 out_part;
  Divisor col_tiles;
  Divisor phase_count;
  Divisor row_tiles;
  BoxedPhase phases[4];
};

struct Task {
  int phase, row, col, part, first_stage, stages;
};

template <class Config, class Visit>
CK_DEVICE void for_each_task(const Schedule& schedule, Visit visit) {
#pragma unroll 1
  for (int index = blockIdx.x; index < schedule.tasks; index += gridDim.x) {
    int part = index;
    const int col = take_digit(part, schedule.col_tiles) * Config::kN;
    const int number = take_digit(part, schedule.phase_count);
    const int row = take_digit(part, schedule.row_tiles) * Config::kM;
    const BoxedPhase& phase = schedule.phases[number];
    const int first = part * phase.stages_in_part;
    if (row >= int(phase.rows.count)) continue;
    visit(Task{number, row, col, part, first, min(phase.stages_in_part, phase.stages - first)});
  }
}

// Two warps fill one operand of every stage, with a lane for each box.
template <class Config, class Boxes, bool kIsLeft> struct Filler {
  static constexpr int kLines = kIsLeft ? Config::kM : Config::kN;
  static constexpr int kHeight = Boxes::template kHeight<Config, kLines>;
  static constexpr int kInMap = kLines / kHeight, kBoxes = kInMap * (kIsLeft ? 1 : Config::kRights);

  // The left operand has a map for each phase, and the right one for each of its parts.
  static CK_DEVICE void run(Ring<Config>& ring, const TensorMap* maps, const Schedule& schedule,
                            int warp) {
    const int box = threadIdx.x % 32 * 2 + warp;
    if (warp >= kBoxes) return;
    Cursor<Config> cursor(ring);
    for_each_task<Config>(schedule, [&](Task task) {
      const BoxedPhase& phase = schedule.phases[task.phase];
      const Operand& operand = kIsLeft ? phase.left : phase.right;
      const TensorMap& map = maps[kIsLeft ? task.phase : box / kInMap];
      const int first_line = kIsLeft ? task.row : task.col;
      const Coordinates line(first_line + box % kInMap * kHeight, operand.lines);
#pragma unroll 1
      for (int i = 0; i < task.stages; ++i) {
        const Coordinates term((task.first_stage + i) * Config::kK, operand.terms);
        cursor.fill([&](RingStage<Config>& stage, Barrier& filled) {
          if (box >= kBoxes) return;
          void* lines = kIsLeft ? static_cast<void*>(&stage.a) : stage.b;
          arrive_and_promise(filled, kHeight * 128);
          Boxes::copy(advance_bytes(lines, box * kHeight * 128), map, filled, line, term);
        });
      }
    });
  }
};

template <class T, class Out, class Index, class Config, class Left, class Right, bool kRowsFirst,
          int kWidth, class Function>
CK_KERNEL conv_hopper_gemm(const TensorMaps<4>& left, const TensorMaps<2>& right, const T* bias,
                           Out* out, const Schedule& schedule, float first, float second) {
  using Sums = TeamSums<Config, Left::kDepthLast, Right::kDepthLast>;
  using LeftFiller = Filler<Config, Left, true>;
  using RightFiller = Filler<Config, Right, false>;
  struct Shared {
    Ring<Config> ring;
    TeamEpilogue<Config, Out, Index, kRowsFirst, kWidth> epilogues[Config::kTeams];
  };
  Shared& shared = *static_cast<Shared*>(aligned_shared_memory());
  if (threadIdx.x == 32) prefetch(left.maps[0]);
  if (threadIdx.x == 64) prefetch(right.maps[0]);
  shared.ring.start(LeftFiller::kBoxes + RightFiller::kBoxes);

  const int warp = uniform_warp_index();
  if (warp < 4) {
    give_registers<Config::kFillingRegisters>();
    warp < 2 ? LeftFiller::run(shared.ring, left.maps, schedule, warp)
             : RightFiller::run(shared.ring, right.maps, schedule, warp - 2);
    return;
  }
  take_registers<Config::kTeamRegisters>();
  const int team = warp / 4 - 1, top = team * Config::kDown * 64;
  Cursor<Config> cursor(shared.ring);
  for_each_task<Config>(schedule, [&](Task task) {
    const BoxedPhase& phase = schedule.phases[task.phase];
    shared.epilogues[team].locate(phase.rows, phase.offset, task.row + top);
    Sums sums(top);
#pragma unroll 1
    for (int i = 0; i < task.stages; ++i) {
      cursor.empty([&](const RingStage<Config>& stage) { sums.add(stage); });
    }
    if (bias) {
      const int last = schedule.cols - 1;
      sums.add_to_columns([&](int col) { return widen(bias[min(task.col + col, last)]); });
    }
    const Index col_pitch = schedule.out_col;
    const Remainder<Out, Index> result{out + task.part * schedule.out_part + task.col * col_pitch,
                                       col_pitch, int(phase.rows.count) - task.row - top,
                                       schedule.cols - task.col};
    shared.epilogues[team].write(sums, Function{{first, second}}, result);
  });
}

}  // namespace ck
