// The backward passes of one work tile. They compute the weights P again from the saved statistics.
//
// With dP = dy v^T and delta = dy . y, the gradient of the logits is dS = P (dP - delta).
#pragma once
#include "attention/modifiers.cuh"
#include "attention/statistics.cuh"
#include "common/math.cuh"

namespace ck {

// The statistics of the query that each of a thread's values belongs to.
template <class Config> class TileStatistics {
  using Real = typename Config::Real;

 public:
  // In a transposed pass the queries are the columns, which change at every step.
  CK_DEVICE explicit TileStatistics(const QueryPair<Real>* columns) : columns_(columns) {}

  CK_DEVICE TileStatistics(const QueryPair<Real>* all, const AttentionParams& params,
                           const WorkTile<Config>& work) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int query = work.first_row + thread_row(half);
      if (query >= params.shape.queries) continue;
      const QueryPair<Real>& pair = *query_pairs(all, params, work.batch, work.head, query);
      rows_.shift[half] = pair.shift[query % 2];
      rows_.offset[half] = pair.offset[query % 2];
      rows_.delta[half] = pair.delta[query % 2];
    }
  }

  CK_DEVICE bool has_shifts() const {
    Real sizes[2] = {rows_.shift[0], rows_.shift[1]};
    if constexpr (Config::kIsTransposed) {
#pragma unroll
      for (int first = 0; first < Config::kN / 2; first += 32) {
        const auto& shift = columns_[(first + threadIdx.x % 32) % (Config::kN / 2)].shift;
        sizes[0] += fabs(shift[0]), sizes[1] += fabs(shift[1]);
      }
    }
    return Exponent<typename Config::T>::any_shifts(sizes[0], sizes[1]);
  }

  // Replaces logits with their weights.
  CK_DEVICE void exponentiate(Fragment<Real, Config::kN>& s, Real scale_log2, bool shifts) const {
    if (shifts) {
#pragma unroll
      for (int i = 0; i < Config::kN / 2; ++i) s[i] -= pair(i).shift[member(i)];
    }
#pragma unroll
    for (int i = 0; i < Config::kN / 2; ++i) {
      s[i] = quick_exp2(fma(s[i], scale_log2, pair(i).offset[member(i)]));
    }
  }

  CK_DEVICE Real delta(int i) const { return pair(i).delta[member(i)]; }

  // Whether the query has nothing to attend to.
  CK_DEVICE bool is_masked(int i) const { return pair(i).offset[member(i)] == -infinity<Real>(); }

 private:
  CK_DEVICE const QueryPair<Real>& pair(int i) const {
    return Config::kIsTransposed ? columns_[lane_in_quad() + col_offset(i) / 2] : rows_;
  }

  static CK_DEVICE int member(int i) { return Config::kIsTransposed ? i % 2 : half_of_value(i); }

  const QueryPair<Real>* columns_ = nullptr;
  QueryPair<Real> rows_ = {{}, {-infinity<Real>(), -infinity<Real>()}, {}};
};

// One step's P, after dropout and with its headroom, and its dS if the pass needs that.
template <class Config, class Features, class Bias, class Collective, class Real, int kCount>
CK_DEVICE void logit_gradients(Real (&p)[kCount], Real (&ds)[kCount], Collective& collective,
                               const TileStatistics<Config>& statistics,
                               const Modifiers<Config, Features, Bias>& modifiers,
                               const WorkTile<Config>& work, Step step) {
  collective.template multiply<kQk>(p);
  if constexpr (Config::kNeedsDp) collective.template multiply<kVo>(ds);
  const auto logits = modifiers.logits(work, step);
  const auto dropout = modifiers.dropout(work, step);
  const bool has_shifts = statistics.has_shifts();

  collective.template wait<Config::kNeedsDp>(p);
  logits.apply(p);
  statistics.exponentiate(p, modifiers.scalars.scale_log2, has_shifts);

  if constexpr (Config::kNeedsDp) {
    collective.finish_computing(p);
    collective.template wait<0>(ds);
  }
#pragma unroll
  for (int i = 0; i < Config::kN / 2; ++i) {
    if constexpr (Config::kNeedsDp) {
      ds[i] = p[i] * (dropout.kept(i, ds[i] * modifiers.weight_scale()) - statistics.delta(i));
    }
    p[i] = dropout.kept(i, p[i]);
  }
}

// `dqk` is dq or dk.
template <class Config, class Features, class Bias, class Out> struct BackwardPass {
  using Real = typename Config::Real;

  Modifiers<Config, Features, Bias> modifiers;
  const QueryPair<Real>* pairs;
  Out* dqk;
  Out* dv;

  template <class Collective>
  CK_DEVICE void run(Collective& collective, const WorkTile<Config>& work) const {
    const AttentionParams& params = modifiers.params;
    [[maybe_unused]] Fragment<Real, Config::kDims[kQk]> dqk_sums = {};
    [[maybe_unused]] Fragment<Real, Config::kDims[kVo]> dv_sums = {};
    TileStatistics<Config> statistics(nullptr);
    if constexpr (!Config::kIsTransposed) statistics = {pairs, params, work};

    if (work.steps > 0) collective.acquire_resident();
    work.for_each_step([&](Step step) {
      collective.acquire(step);
      if constexpr (Config::kIsTransposed) {
        const auto* columns = query_pairs(pairs, params, work.batch, step.head, step.first_col);
        statistics = TileStatistics<Config>(collective.statistics_at(columns));
      }
      Fragment<Real, Config::kN> p, ds;
      logit_gradients(p, ds, collective, statistics, modifiers, work, step);
      if constexpr (Config::kHasDv) collective.template accumulate<kVo>(dv_sums, p);
      if constexpr (Config::kNeedsDp) collective.template accumulate<kQk>(dqk_sums, ds);
      if constexpr (Config::kHasDv) collective.template wait<0>(dv_sums);
      if constexpr (Config::kNeedsDp) collective.template wait<0>(dqk_sums);
      collective.release();
    });
    if (work.steps > 0) collective.release_resident();

    if constexpr (Config::kNeedsDp) {
      const Real scale = modifiers.scalars.scale;
      store_result<kQk>(dqk, work, params, [&](int i) {
        return !Config::kIsTransposed && statistics.is_masked(i) ? 0 : dqk_sums[i] * scale;
      });
    }
    if constexpr (Config::kHasDv) {
      const Real factor = modifiers.weight_scale();
      store_result<kVo>(dv, work, params, [&](int i) { return dv_sums[i] * factor; });
    }
  }
};

}  // namespace ck
