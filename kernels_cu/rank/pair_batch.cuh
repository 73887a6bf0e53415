// One N tile of dx, from a batch of pairs that are sorted by peer.
// The thread block sorts the batch by weight block, runs a grouped GEMM that gives one row for each
// pair, and reduces those rows by peer. So a row that many others list costs no more per pair.
#pragma once
#include "rank/gather_mainloop.cuh"
#include "rank/segmented_reduce.cuh"

namespace ck {

// A pair's weight block in the high 16 bits, and its position in the batch in the low 16.
struct PairTag {
  unsigned bits;

  CK_DEVICE int weight_block() const { return bits >> 16; }
  CK_DEVICE int position() const { return bits & 0xffff; }
};

template <class Config> class PairBatch {
  using T = typename Config::T;
  using Real = Compute<T>;
  using Stage = typename GatherMainloop<Config, true>::Stage;
  static constexpr int kN = Config::kN, kWidth = 16 / sizeof(Real);
  // The reduction cuts the batch into spans, and gives each thread kWidth columns of one.
  static constexpr int kSpanThreads = kN / kWidth, kSpans = Config::kThreads / kSpanThreads;

  union Shared {
    Stage stages[Config::kStages];
    struct {
      Real values[2 * kSpans][kN];
      int keys[2 * kSpans];
    } carries;
  };

 public:
  // Takes `count` slots. `capacity` is a power of two that holds them, and the global scratch
  // `products` has that many rows of kN.
  template <class Entry>
  CK_DEVICE PairBatch(const Table<Entry>& table, const int* slots, int count, int capacity,
                      Real* products)
      : shared_(*static_cast<Shared*>(dynamic_shared_memory())),
        tags_(reinterpret_cast<PairTag*>(&shared_ + 1)),
        rows_(reinterpret_cast<int*>(tags_ + capacity)),
        peers_(rows_ + capacity),
        products_(products),
        count_(count) {
    block_strided_for(
        capacity, [&](int i) { return table.pair(slots[min(i, count - 1)]); },
        [&](int i, const Pair& pair) {
          tags_[i].bits = i < count ? unsigned(pair.weight_block) << 16 | i : ~0u;
          rows_[i] = pair.row;
          peers_[i] = pair.peer;
        });
    __syncthreads();
    bitonic_sort_tags(capacity);
  }

  // products[position] = dy[row] W^T for each pair, at the columns from `n` on.
  CK_DEVICE void multiply(const GatherMainloop<Config, true>& mainloop, int n) {
    auto pipeline = start_pipeline(
        shared_.stages, [&, first = 0, count = tile_rows(0), k = 0](Stage& stage) mutable {
          if (!count) return;
          const PairTag* tile = tags_ + first;
          const auto row_of = [&](int m) { return m < count ? rows_[tile[m].position()] : -1; };
          mainloop.load(stage, row_of, tile->weight_block(), k, n);
          if ((k += Config::kK) < mainloop.shape.k) return;
          k = 0;
          first += count;
          count = tile_rows(first);
        });
    for (int first = 0, count; (count = tile_rows(first)); first += count) {
      Accumulators<Config> accumulators;
      mainloop.mma(accumulators, pipeline, [&](int m) { return m < count; });
      accumulators.scatter(Matrix<Real>{products_, kN}, 0,
                           [&](int m) { return m < count ? tags_[first + m].position() : -1; });
    }
    __syncthreads();
  }

  // Reduces the products by peer in two levels: the batch's own spans, and then their carry-outs.
  // To the caller, the whole batch is span number `batch`.
  CK_DEVICE void reduce(T* dx, Real* carries, int* carry_keys, int batch, int n, int cols) {
    const int span = threadIdx.x / kSpanThreads, tile_col = threadIdx.x % kSpanThreads * kWidth;
    const int span_size = ceil_div(count_, kSpans), begin = span * span_size;
    const int col = n + tile_col;
    const PitchedRows<T> result{dx + col, cols};
    const PitchedRows<Real> inner{&shared_.carries.values[0][tile_col], kN};
    using Item = KeyValue<Real, kWidth>;
    if (col < cols && begin < count_) {
      const PitchedRows<Real> products{products_ + tile_col, kN};
      const auto product = [&](int i) { return Item::load(peers_[i], products[i]); };
      reduce_span<kWidth>(span, begin, min(begin + span_size, count_), product, result, inner,
                          tile_col ? nullptr : shared_.carries.keys);
    }
    __syncthreads();
    if (col < cols && span == 0) {
      const auto carry = [&](int i) { return Item::load(shared_.carries.keys[i], inner[i]); };
      reduce_span<kWidth>(batch, 0, 2 * ceil_div(count_, span_size), carry, result,
                          {carries + col, cols}, col ? nullptr : carry_keys);
    }
  }

 private:
  CK_DEVICE void bitonic_sort_tags(int size) {
    for (int run = 2; run <= size; run *= 2) {
      for (int distance = run / 2; distance > 0; distance /= 2) {
#pragma unroll 1
        for (int i = threadIdx.x; i < size / 2; i += Config::kThreads) {
          const int low = 2 * i - (i & (distance - 1));
          const PairTag a = tags_[low], b = tags_[low + distance];
          if ((a.bits > b.bits) == !(low & run)) tags_[low] = b, tags_[low + distance] = a;
        }
        __syncthreads();
      }
    }
  }

  // The height of the M tile that starts at tag `first`: up to kM tags with one weight block.
  CK_DEVICE int tile_rows(int first) const {
    if (first == count_) return 0;
    int rows = 0;
#pragma unroll
    for (int m = 0; m < Config::kM; m += 32) {
      const int i = first + m + threadIdx.x % 32;
      const bool is_same = i < count_ && tags_[i].weight_block() == tags_[first].weight_block();
      rows += __popc(__ballot_sync(~0u, is_same));
    }
    return rows;
  }

  Shared& shared_;
  PairTag* tags_;
  int* rows_;
  int* peers_;
  Real* products_;
  int count_;
};

}  // namespace ck
