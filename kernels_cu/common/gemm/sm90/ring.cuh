// A block whose first warpgroup fills a ring of stages through the copy engine, while the others
// multiply them. _ops/conv/cuda/hopper/tilings.py is the host's side.
#pragma once
#include "common/gemm/smem_tile.cuh"
#include "common/gemm/sm90/ptx.cuh"

namespace ck {

// Each of kTeams warpgroups has kDown strips of 64 rows. A stage is 128 bytes deep.
template <class Element, int kMethodNumber, int kTileRows, int kTileCols, int kTeamCount,
          int kStageCount>
struct RingTiling {
  using T = Element;
  static constexpr MathMode kMath = MathMode(kMethodNumber);
  static constexpr int kM = kTileRows, kN = kTileCols, kK = 128 / sizeof(T);
  static constexpr int kTeams = kTeamCount, kDown = kM / 64 / kTeams, kStages = kStageCount;
  // The high and the low parts of the right operand arrive apart.
  static constexpr int kRights = kMath == MathMode::k3xTF32 ? 2 : 1;
  static constexpr int kFillingRegisters = kTeams == 2 ? 56 : 32;
  static constexpr int kTeamRegisters = kTeams == 2 ? 224 : 160;
};

// Rows of 128 bytes, shuffled as in a Panel. With the depth last, each is a line. Otherwise each
// kDepth of them are a square, whose rows are one term of as many lines.
template <class T, int kLines> using Lines = SmemTile<T, kLines, 128 / sizeof(T), true>;

template <class Config> struct RingStage {
  Lines<typename Config::T, Config::kM> a;
  Lines<typename Config::T, Config::kN> b[Config::kRights];
};

// It lives in shared memory, aligned to 1024 bytes.
template <class Config> struct Ring {
  RingStage<Config> stages[Config::kStages];
  Barrier filled[Config::kStages], emptied[Config::kStages];

  // The whole block calls this. `boxes` copies fill a stage.
  CK_DEVICE void start(int boxes) {
    if (threadIdx.x < Config::kStages) {
      set_up(filled[threadIdx.x], boxes);
      set_up(emptied[threadIdx.x], 4 * Config::kTeams);
    }
    __syncthreads();
  }
};

// A warp's way around the ring. It must visit every stage.
template <class Config> class Cursor {
 public:
  CK_DEVICE explicit Cursor(Ring<Config>& ring) : ring_(ring) {}

  // `start_copies(stage, barrier)` promises its bytes to the barrier.
  template <class StartCopies> CK_DEVICE void fill(StartCopies start_copies) {
    wait_for_round(ring_.emptied[place_], lap_ ^ 1);
    start_copies(ring_.stages[place_], ring_.filled[place_]);
    // An idle lane that fell two laps behind would wait for ever.
    __syncwarp();
    advance();
  }

  template <class Use> CK_DEVICE void empty(Use use) {
    wait_for_round(ring_.filled[place_], lap_);
    use(ring_.stages[place_]);
    if (threadIdx.x % 32 == 0) arrive(ring_.emptied[place_]);
    advance();
  }

 private:
  CK_DEVICE void advance() {
    if (++place_ == Config::kStages) place_ = 0, lap_ ^= 1;
  }

  Ring<Config>& ring_;
  unsigned place_ = 0, lap_ = 0;
};

}  // namespace ck
