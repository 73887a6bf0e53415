// The forward pass of one work tile, as in FlashAttention (Dao et al., 2022; Shah et al., 2024).
//
// A `Collective` loads the tiles and multiplies them: see sm90/, sm80.cuh and simt.cuh.
#pragma once
#include "attention/modifiers.cuh"
#include "attention/softmax.cuh"

namespace ck {

// `states` is (splits, heads, queries), or null. Each split writes its own normalized y.
template <class Config, class Features, class Bias, class Out> struct ForwardPass {
  using Real = typename Config::Real;
  using Work = WorkTile<Config>;
  using Logits = Fragment<Real, Config::kN>;
  using Result = Fragment<Real, Config::kDims[kVo]>;

  Modifiers<Config, Features, Bias> modifiers;
  Out* y;
  OnlineSoftmax<Real>* states;

  template <class Collective> CK_DEVICE void run(Collective& collective, const Work& work) const {
    TileSoftmax<Config> softmax(modifiers.scalars.scale_log2);
    Result sums = {};
    if (work.steps > 0) {
      collective.acquire_resident();
      if constexpr (Collective::kIsAsynchronous) {
        overlapped_main_loop(collective, work, softmax, sums);
      } else {
        main_loop(collective, work, softmax, sums);
      }
    }
    softmax.finish(modifiers.dropout_scale());
    store_result<kVo>(y, work, modifiers.params,
                      [&](int i) { return softmax.normalized(half_of_value(i), sums[i]); });
    if (states && lane_in_quad() < 2) store_states(work, softmax);
  }

  template <class Collective>
  CK_DEVICE void main_loop(Collective& collective, const Work& work, TileSoftmax<Config>& softmax,
                           Result& sums) const {
    work.for_each_step([&](Step step) {
      Logits s;
      const auto logits = modifiers.logits(work, step);
      collective.acquire(step);
      collective.template multiply<kQk>(s);
      to_weights(s, logits, softmax, work, step);
      softmax.rescale(sums);
      collective.template accumulate<kVo>(sums, s);
    });
    collective.release_resident();
  }

  // A step's softmax runs while the tensor cores do the last step's P v. Warpgroups also take turns
  // to start their products (ping-pong), so that one's softmax meets the others' products.
  template <class Collective>
  CK_DEVICE void overlapped_main_loop(Collective& collective, const Work& work,
                                      TileSoftmax<Config>& softmax, Result& sums) const {
    Step step = work.first_step;
    Logits s;
    {
      collective.template acquire<kQk>();
      collective.template multiply<kQk>(s);
      const auto logits = modifiers.logits(work, step);
      collective.template wait<0>(s);
      collective.template release<kQk>();
      to_weights(s, logits, softmax, work, step);
    }
    auto p = Collective::a_operand(s);
#pragma unroll 1
    for (int i = 1; i < work.steps; ++i) {
      step = work.after(step);
      collective.template acquire<kQk>();
      collective.wait_for_turn();
      collective.template multiply<kQk>(s);
      collective.template acquire<kVo>();
      collective.template accumulate<kVo>(sums, p);
      collective.pass_turn();
      const auto logits = modifiers.logits(work, step);
      collective.template wait<1>(s);
      collective.template release<kQk>();
      to_weights(s, logits, softmax, work, step);
      collective.finish_computing(s);
      collective.template wait<0>(sums);
      collective.template release<kVo>();
      softmax.rescale(sums);
      p = Collective::a_operand(s);
    }
    collective.release_resident();
    collective.template acquire<kVo>();
    collective.template accumulate<kVo>(sums, p);
    collective.template wait<0>(sums);
    collective.template release<kVo>();
  }

  CK_DEVICE void to_weights(Logits& s, const LogitTile<Config, Features, Bias>& logits,
                            TileSoftmax<Config>& softmax, const Work& work, Step step) const {
    logits.apply(s);
    softmax.update(s);
    const auto dropout = modifiers.dropout(work, step);
#pragma unroll
    for (int i = 0; i < Config::kN / 2; ++i) s[i] = dropout.kept(i, s[i]);
  }

  // The first two lanes of a quad take a row each.
  CK_DEVICE void store_states(const Work& work, const TileSoftmax<Config>& softmax) const {
    const AttentionShape& shape = modifiers.params.shape;
    const int query = work.first_row + thread_row(lane_in_quad());
    const int64 head = work.split * shape.batch.size * shape.heads.value +
                       flat_head(shape, work.batch, work.head);
    if (query >= shape.queries) return;
    states[head * shape.queries + query] = lane_in_quad() ? softmax.state(1) : softmax.state(0);
  }
};

}  // namespace ck
