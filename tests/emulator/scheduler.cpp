// Runs a grid on one CPU thread, with a fiber for each CUDA thread.
// A warp runs as far as it can before the next one starts, and odd blocks run their threads
// backwards, so a missing barrier shows as a wrong result. Warp operations need all 32 lanes.
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "cuda.h"

Index threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr int kLanes = 32, kMaxThreads = 1024, kStackBytes = 1 << 17, kSharedBytes = 1 << 18;
constexpr int kMaxCluster = 8;
constexpr unsigned char kPoison = 0xff;

enum class State { kReady, kWaiting, kAtWarpBarrier, kAtBlockBarrier, kAtClusterBarrier, kDone };

// What __builtin_setjmp saves. Unlike swapcontext, it makes no system call.
using Context = void* [5];

struct Fiber {
  Context context;
  void* stack;
  bool is_idle;
  State state;
  int line;
  unsigned long long posted;
};

struct Block {
  Fiber fibers[kMaxThreads];
  alignas(1024) unsigned char shared[kSharedBytes];
};

Block blocks[kMaxCluster];
// Those of the block that is running.
Fiber* fibers;
unsigned char* shared;
unsigned long long exchanged[kMaxThreads];
int warpgroup_arrivals[kMaxThreads / 128];
Context scheduler;
void (*run_thread)(void**);
void** arguments;
// Whether any warp has got further in this turn of the block.
bool has_moved;

// It must not be inlined, and its callers must assume that it clobbers every scratch register.
__attribute__((noipa)) void switch_to(Context context) { __builtin_longjmp(context, 1); }

void pause(State state, int line) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  fiber.line = line;
  has_moved |= state != State::kWaiting;
  if (!__builtin_setjmp(fiber.context)) switch_to(scheduler);
}

void serve() {
  for (;;) {
    run_thread(arguments);
    pause(State::kDone, 0);
  }
}

// Continues a fiber, or starts it afresh if it is new or a failed launch left it inside a kernel.
void resume(int thread, bool afresh) {
  Fiber& fiber = fibers[thread];
  threadIdx.x = thread;
  if (__builtin_setjmp(scheduler)) return;
  if (!afresh) switch_to(fiber.context);
  static ucontext_t context;
  if (!fiber.stack) fiber.stack = std::malloc(kStackBytes);
  getcontext(&context);
  // Staggered, so that the tops of the stacks do not all compete for one cache set.
  context.uc_stack = {fiber.stack, 0, size_t(kStackBytes - thread % 32 * 128)};
  makecontext(&context, serve, 0);
  setcontext(&context);
}

bool agree(int first, int count) {
  return std::all_of(fibers + first, fibers + first + count, [&](const Fiber& fiber) {
    return fiber.state == fibers[first].state && fiber.line == fibers[first].line;
  });
}

int in_order(int i, int count) { return blockIdx.x % 2 ? count - 1 - i : i; }

// Runs a warp until it needs the others. Returns false if its lanes part ways.
bool run_warp(int first, bool is_start) {
  for (;; is_start = false) {
    for (int i = 0; i < kLanes; ++i) {
      const int thread = first + in_order(i, kLanes);
      resume(thread, is_start && !fibers[thread].is_idle);
      fibers[thread].is_idle = fibers[thread].state == State::kDone;
    }
    if (!agree(first, kLanes)) return false;
    if (fibers[first].state != State::kAtWarpBarrier) return true;
    for (int i = first; i < first + kLanes; ++i) exchanged[i] = fibers[i].posted;
  }
}

// Runs the current block to its end or to the next cluster barrier.
const char* run_block(bool is_start) {
  const int warps = blockDim.x / kLanes;
  const auto waits = [](const Fiber& fiber) { return fiber.state == State::kWaiting; };
  for (bool runs_all = true;; is_start = false) {
    has_moved = false;
    for (int i = 0; i < warps; ++i) {
      const int first = in_order(i, warps) * kLanes;
      if (!runs_all && !waits(fibers[first])) continue;
      if (!run_warp(first, is_start)) return "some lanes missed a barrier";
    }
    if (!has_moved) return "some warps wait for ever";
    runs_all = std::none_of(fibers, fibers + blockDim.x, waits);
    if (!runs_all) continue;
    if (!agree(0, blockDim.x)) return "some warps missed a barrier";
    if (fibers[0].state != State::kAtBlockBarrier) return nullptr;
  }
}

const char* run_cluster(int first, int size, int shared_bytes) {
  const int checked = min(shared_bytes + 4096, kSharedBytes);
  for (bool is_start = true; is_start || fibers[0].state != State::kDone; is_start = false) {
    for (int rank = 0; rank < size; ++rank) {
      blockIdx.x = first + rank;
      fibers = blocks[rank].fibers;
      shared = blocks[rank].shared;
      if (is_start) std::memset(shared, kPoison, checked);
      if (is_start) std::fill_n(warpgroup_arrivals, kMaxThreads / 128, 0);
      if (const char* fault = run_block(is_start)) return fault;
      if (fibers[0].state != blocks[0].fibers[0].state) return "some blocks missed a barrier";
    }
  }
  const bool is_intact = std::all_of(blocks, blocks + size, [&](const Block& block) {
    return std::count(block.shared + shared_bytes, block.shared + checked, kPoison) ==
           checked - shared_bytes;
  });
  return is_intact ? nullptr : "a block wrote past its shared memory";
}

}  // namespace

void emulator::wait_for_block(int line) { pause(State::kAtBlockBarrier, line); }
void emulator::wait_for_cluster(int line) { pause(State::kAtClusterBarrier, line); }

void emulator::give_way(bool is_first, int line) {
  has_moved |= is_first;
  pause(State::kWaiting, line);
}

void emulator::wait_for_warpgroup(int line) {
  int& arrivals = warpgroup_arrivals[threadIdx.x / 128];
  const int round = arrivals++ / 128;
  wait_until([&] { return arrivals / 128 > round; }, line);
}

const unsigned long long* emulator::exchange_in_warp(unsigned long long value, int line) {
  fibers[threadIdx.x].posted = value;
  pause(State::kAtWarpBarrier, line);
  return exchanged + threadIdx.x / kLanes * kLanes;
}

void* emulator::shared_memory() { return shared; }
void* emulator::shared_memory_of(int rank) { return blocks[rank].shared; }

// Returns what went wrong, or null.
extern "C" const char* launch(void (*kernel)(void**), void** values, int grid, int threads,
                              int shared_bytes, int cluster) {
  if (threads % kLanes || threads > kMaxThreads) return "a block must be 1 to 32 whole warps";
  if (grid % cluster || cluster > kMaxCluster) return "a grid must be whole clusters of 1 to 8";
  run_thread = kernel;
  arguments = values;
  gridDim.x = grid;
  blockDim.x = threads;
  for (int first = 0; first < grid; first += cluster) {
    if (const char* fault = run_cluster(first, cluster, shared_bytes)) {
      emulator::forget_wgmmas();
      return fault;
    }
  }
  return nullptr;
}
