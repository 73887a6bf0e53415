// dx from a batch of pairs that are in order of peer, for one tile of its columns.
// The thread block sorts the batch by block of weights, makes one product for each pair, and adds
// those up in the first order. So a row that everybody lists costs no more than any other.
#pragma once
#include "rank/operands.cuh"
#include "rank/runs.cuh"

namespace ck {

// The block of weights above the place in the batch, each in 16 bits.
struct Tag {
  unsigned bits;

  CK_DEVICE int block() const { return bits >> 16; }
  CK_DEVICE int place() const { return bits & 0xffff; }
};

template <class Config> class PairBatch {
  using T = typename Config::T;
  using Real = Compute<T>;
  using Stage = typename Operands<Config, true>::Stage;
  static constexpr int kCols = Config::kN, kPack = 16 / sizeof(Real);
  // A team of threads sums a span of the products, with kPack columns for each thread.
  static constexpr int kTeams = Config::kThreads / (kCols / kPack);

  union Shared {
    Stage stages[Config::kStages];
    struct {
      Real values[2 * kTeams][kCols];
      int keys[2 * kTeams];
    } carries;
  };

 public:
  // Takes `count` slots. `size` is a power of two that holds them, and `products` has room for it.
  template <class Cell>
  CK_DEVICE PairBatch(const Table<Cell>& table, const int* slots, int count, int size,
                      Real* products)
      : shared_(*static_cast<Shared*>(dynamic_shared_memory())),
        tags_(reinterpret_cast<Tag*>(&shared_ + 1)),
        rows_(reinterpret_cast<int*>(tags_ + size)),
        peers_(rows_ + size),
        products_(products),
        count_(count) {
    block_strided_for(
        size, [&](int i) { return table.pair(slots[min(i, count - 1)]); },
        [&](int i, const Pair& pair) {
          tags_[i].bits = i < count ? unsigned(pair.block) << 16 | i : ~0u;
          rows_[i] = pair.row;
          peers_[i] = pair.peer;
        });
    __syncthreads();
    sort_tags(size);
  }

  CK_DEVICE void multiply(const Operands<Config, true>& operands, int col) {
    auto pipeline = start_pipeline(
        shared_.stages, [&, first = 0, count = run_length(0), k = 0](Stage& stage) mutable {
          if (!count) return;
          const Tag* run = tags_ + first;
          const auto row_of = [&](int r) { return r < count ? rows_[run[r].place()] : -1; };
          operands.fill(stage, row_of, run->block(), k, col);
          if ((k += Config::kK) < operands.lengths.depth) return;
          k = 0;
          first += count;
          count = run_length(first);
        });
    for (int first = 0, count; (count = run_length(first)); first += count) {
      Accumulators<Config> sums;
      operands.add_block(sums, pipeline, [&](int r) { return r < count; });
      sums.scatter(Matrix<Real>{products_, kCols}, 0,
                 [&](int r) { return r < count ? tags_[first + r].place() : -1; });
    }
    __syncthreads();
  }

  // The batch is span number `span` in the terms of runs.cuh.
  CK_DEVICE void add_up(T* dx, Real* carries, int* keys, int span, int first_col, int cols) {
    const int team = threadIdx.x / (kCols / kPack), own_col = threadIdx.x % (kCols / kPack) * kPack;
    const int each = ceil_div(count_, kTeams), begin = team * each;
    const int col = first_col + own_col;
    const Strided<T> rows{dx + col, cols};
    const Strided<Real> inner{&shared_.carries.values[0][own_col], kCols};
    using Term = Entry<Real, kPack>;
    if (col < cols && begin < count_) {
      const Strided<Real> products{products_ + own_col, kCols};
      const auto product = [&](int i) { return Term::of(peers_[i], products[i]); };
      sum_span<kPack>(team, begin, min(begin + each, count_), product, rows, inner,
                      own_col ? nullptr : shared_.carries.keys);
    }
    __syncthreads();
    if (col < cols && team == 0) {
      const auto carry = [&](int i) { return Term::of(shared_.carries.keys[i], inner[i]); };
      sum_span<kPack>(span, 0, 2 * ceil_div(count_, each), carry, rows, {carries + col, cols},
                      col ? nullptr : keys);
    }
  }

 private:
  // Batcher's bitonic sort.
  CK_DEVICE void sort_tags(int size) {
    for (int run = 2; run <= size; run *= 2) {
      for (int distance = run / 2; distance > 0; distance /= 2) {
#pragma unroll 1
        for (int i = threadIdx.x; i < size / 2; i += Config::kThreads) {
          const int low = 2 * i - (i & (distance - 1));
          const Tag a = tags_[low], b = tags_[low + distance];
          if ((a.bits > b.bits) == !(low & run)) tags_[low] = b, tags_[low + distance] = a;
        }
        __syncthreads();
      }
    }
  }

  // How many of the tags from `first` on share its block, up to the rows of a tile.
  CK_DEVICE int run_length(int first) const {
    if (first == count_) return 0;
    int length = 0;
#pragma unroll
    for (int r = 0; r < Config::kM; r += 32) {
      const int i = first + r + threadIdx.x % 32;
      length += __popc(__ballot_sync(~0u, i < count_ && tags_[i].block() == tags_[first].block()));
    }
    return length;
  }

  Shared& shared_;
  Tag* tags_;
  int* rows_;
  int* peers_;
  Real* products_;
  int count_;
};

}  // namespace ck
