// AdamW over many arrays at once (a multi-tensor apply), in three stages: the gradients' squares,
// the step's scalars, and the update. The host waits for none of them, so a graph can hold a step.
#include "common/loops.cuh"
#include "common/pack.cuh"
#include "common/reduce/warp.cuh"

namespace ck {

// The addresses travel among the kernel's parameters, which needs no copy to the device. A tensor's
// four arrays are dense in one order. Unused entries have a `first_block` past the grid.
template <int kTensors> struct TensorList {
  uint64 param[kTensors];
  uint64 grad[kTensors];
  uint64 exp_avg[kTensors];
  uint64 exp_avg_sq[kTensors];
  int64 size[kTensors];
  int first_block[kTensors];
};

// A block's elements of one tensor.
struct Chunk {
  int tensor;
  int64 start;
  int size;
};

template <int kChunk, int kTensors>
CK_DEVICE Chunk chunk_of(const TensorList<kTensors>& list, int block) {
  int low = 0;
  for (int high = kTensors; high - low > 1;) {
    const int middle = (low + high) / 2;
    (list.first_block[middle] <= block ? low : high) = middle;
  }
  const int64 start = int64(block - list.first_block[low]) * kChunk;
  return {low, start, int(min(list.size[low] - start, int64(kChunk)))};
}

// The result is valid in thread 0.
CK_DEVICE double sum_in_block(double term) {
  double* warp_sums = static_cast<double*>(dynamic_shared_memory());
  term = reduce_lanes<32>(term, Plus{});
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = term;
  __syncthreads();
  return reduce_lanes<32>(threadIdx.x < blockDim.x / 32 ? warp_sums[threadIdx.x] : 0, Plus{});
}

template <class T, int kWidth> CK_DEVICE RawPack<T, kWidth> load_pack(const T* data, int index) {
  RawPack<T, kWidth> pack;
  pack.load(data + index * kWidth);
  return pack;
}

// Squares are added in double, where those of no finite float overflow. The order is the same at
// any alignment, so the norm does not depend on where the arrays lie.
template <class Grad, int kTensors, int kChunk>
CK_KERNEL adam_sum_squares(double* block_sums, const TensorList<kTensors>& list) {
  constexpr int kWidth = 16 / sizeof(Grad);
  const Chunk chunk = chunk_of<kChunk>(list, blockIdx.x);
  const Grad* grad = reinterpret_cast<const Grad*>(list.grad[chunk.tensor]) + chunk.start;
  const int packs = uint64(grad) % 16 ? 0 : chunk.size / kWidth;
  double sum = 0;
  const auto add = [&](Grad g) { sum = fma(double(widen(g)), double(widen(g)), sum); };
  block_strided_for(
      packs, [&](int i) { return load_pack<Grad, kWidth>(grad, i); },
      [&](int, const RawPack<Grad, kWidth>& pack) {
#pragma unroll
        for (int n = 0; n < kWidth; ++n) add(pack[n]);
      });
  for (int i = threadIdx.x; i * kWidth < chunk.size; i += blockDim.x) {
    for (int n = i * kWidth; i >= packs && n < min((i + 1) * kWidth, chunk.size); ++n) add(grad[n]);
  }
  sum = sum_in_block(sum);
  if (threadIdx.x == 0) block_sums[blockIdx.x] = sum;
}

struct AdamOptions {
  double lr;
  double beta1;
  double beta2;
  double eps;
  double weight_decay;
  double max_grad_norm;
};

// What the update takes from the stage before it.
enum AdamScalar { kIsFinite, kGradScale, kDecay, kStepSize, kRootCorrection };

// One block. `lr`, unless it is null, replaces the option.
template <class Real>
CK_KERNEL adam_begin_step(const double* block_sums, const Real* lr, int64* step, Real* norm,
                          double* scalars, const AdamOptions& options, int blocks) {
  double sum = 0;
  block_strided_for<8>(
      blocks, [&](int i) { return block_sums[i]; }, [&](int, double term) { sum += term; });
  sum = sum_in_block(sum);
  if (threadIdx.x != 0) return;
  const double root = sqrt(sum), rate = lr ? *lr : options.lr;
  const bool is_finite = root < infinity<double>();
  const double steps = *step += is_finite;
  *norm = root;
  scalars[kIsFinite] = is_finite;
  scalars[kGradScale] = fmin(options.max_grad_norm / (root + 1e-6), 1.0);
  scalars[kDecay] = 1 - rate * options.weight_decay;
  scalars[kStepSize] = rate / -expm1(steps * log(options.beta1));
  scalars[kRootCorrection] = rsqrt(-expm1(steps * log(options.beta2)));
}

template <class Param, class Grad, class Real = Compute<Param>> struct AdamUpdate {
  Param* param;
  const Grad* grad;
  Real* exp_avg;
  Real* exp_avg_sq;
  Real grad_scale, decay, step_size, root_correction, beta1, beta2, rest1, rest2, eps;

  template <int kWidth> struct Operands {
    RawPack<Param, kWidth> param;
    RawPack<Grad, kWidth> grad;
    RawPack<Real, kWidth> exp_avg, exp_avg_sq;
  };

  // The block's threads take the packs from `begin` to `end`.
  template <int kWidth> CK_DEVICE void run(int begin, int end) const {
    const auto load = [&](int i) {
      return Operands<kWidth>{load_pack<Param, kWidth>(param, i), load_pack<Grad, kWidth>(grad, i),
                              load_pack<Real, kWidth>(exp_avg, i),
                              load_pack<Real, kWidth>(exp_avg_sq, i)};
    };
    unrolled_for<2>(begin + threadIdx.x, end, blockDim.x, load,
                    [&](int i, const Operands<kWidth>& old) { update(i * kWidth, old); });
  }

  template <int kWidth> CK_DEVICE void update(int at, const Operands<kWidth>& old) const {
    Pack<Param, kWidth> p;
    Pack<Real, kWidth> m, v;
#pragma unroll
    for (int n = 0; n < kWidth; ++n) {
      const Real g = widen(old.grad[n]) * grad_scale;
      m.values[n] = fma(rest1, g, beta1 * old.exp_avg[n]);
      v.values[n] = fma(rest2 * g, g, beta2 * old.exp_avg_sq[n]);
      const Real ratio = m.values[n] / fma(sqrt(v.values[n]), root_correction, eps);
      p.values[n] = narrow<Param>(fma(-step_size, ratio, widen(old.param[n]) * decay));
    }
    store_vector(param + at, p);
    store_vector(exp_avg + at, m);
    store_vector(exp_avg_sq + at, v);
  }
};

template <class Param, class Grad, int kTensors, int kChunk>
CK_KERNEL adam_update(const double* scalars, const TensorList<kTensors>& list,
                      const AdamOptions& options) {
  using Real = Compute<Param>;
  constexpr int kWidth = 16 / sizeof(Real);
  if (!scalars[kIsFinite]) return;
  // Walking backwards starts on the gradients that are still in the L2 cache.
  const auto [tensor, start, size] = chunk_of<kChunk>(list, gridDim.x - 1 - blockIdx.x);
  const uint64 p = list.param[tensor], g = list.grad[tensor];
  const uint64 m = list.exp_avg[tensor], v = list.exp_avg_sq[tensor];
  const AdamUpdate<Param, Grad> update{
      reinterpret_cast<Param*>(p) + start, reinterpret_cast<const Grad*>(g) + start,
      reinterpret_cast<Real*>(m) + start,  reinterpret_cast<Real*>(v) + start,
      Real(scalars[kGradScale]),           Real(scalars[kDecay]),
      Real(scalars[kStepSize]),            Real(scalars[kRootCorrection]),
      Real(options.beta1),                 Real(options.beta2),
      Real(1 - options.beta1),             Real(1 - options.beta2),
      Real(options.eps)};
  const int packs = (p | g | m | v) % 16 ? 0 : size / kWidth;
  update.template run<kWidth>(0, packs);
  update.template run<1>(packs * kWidth, size);
}

}  // namespace ck
