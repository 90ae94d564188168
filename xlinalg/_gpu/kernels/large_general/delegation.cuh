// Hands the updates of lines.cuh to helper blocks, so that the leader can go on along the diagonal.
//
// Defines: HAS_HELPERS, whether the launch gives a matrix more than one block.
#pragma once
#include "large_general/lines.cuh"

// In global memory.
struct Job {
  Update update;
  Transformation transformation;
};

XL_INLINE void copy_transformation(Transformation& to, const Transformation& from) {
  constexpr int kPacks = sizeof(Transformation) / sizeof(Pack<Real>);
  constexpr int kShare = ceil_div(kPacks, THREADS);
  const auto* const source = reinterpret_cast<const Pack<Real>*>(&from);
  Pack<Real> share[kShare];
#pragma unroll
  for (int s = 0; s < kShare; ++s)
    share[s] = source[smaller<int>(s * THREADS + threadIdx.x, kPacks - 1)];
#pragma unroll
  for (int s = 0; s < kShare; ++s)
    if (s * THREADS + threadIdx.x < kPacks)
      reinterpret_cast<Pack<Real>*>(&to)[s * THREADS + threadIdx.x] = share[s];
}

struct Workers {
  const SchurMatrices matrices;
  Transformation& transformation;  // in shared memory
  Job& job;
  Helpers helpers;

  // The leader starts an update. On return the first `urgent` columns are done, but for a barrier,
  // and all the rest once `helpers.wait()` has returned.
  XL_INLINE void start(Update update, bool is_chain, int urgent) {
    SchurMatrices own_matrices = matrices;
    helpers.wait();
    if (helpers.count > 0) {
      const int split = smaller(update.columns.first + urgent, update.columns.end);
      if (threadIdx.x == 0)
        job.update = {update.rows, {split, update.columns.end}, update.entries, update.fronts};
      copy_transformation(job.transformation, transformation);
      helpers.post(1 - helpers.job());
      update.rows = {0, 0}, update.columns.end = split, own_matrices.z = nullptr;
    }
    // Spreading the urgent columns thinly pays if the block takes them all at once, and a bulge's
    // arithmetic outweighs a shuffle.
    constexpr bool kSpreads =
        HAS_HELPERS && kWindowSteps * kBulges <= THREADS && sizeof(Scalar) > 4;
    constexpr int kOwnBulges = kSpreads ? 1 : kLaneBulges;
    apply_update<kOwnBulges>(own_matrices, update, transformation, is_chain);
  }

  // All that a helper does.
  XL_INLINE void help() {
    while (helpers.take_job()) {
      const Update update = job.update;
      copy_transformation(transformation, job.transformation);
      __syncthreads();
      apply_update(matrices, update, transformation, update.fronts.size() > 0, helpers.rank - 1,
                   helpers.count);
      helpers.report();
    }
  }
};
