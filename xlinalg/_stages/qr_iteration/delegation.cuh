// Hands the updates of lines.cuh to helper blocks, so that the leader can go on along the diagonal.
//
// Defines: HAS_HELPERS, whether the launch gives a matrix more than one block.
#pragma once
#include "_stages/qr_iteration/lines.cuh"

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
  static constexpr int kScratchBytes = sizeof(Job);
  const SchurMatrices matrices;
  Transformation& transformation;  // in shared memory
  Job& job;
  Helpers helpers;

  XL_INLINE Workers(SchurMatrices matrices, Transformation& transformation, Scalar* scratch,
                    Roster& roster, unsigned& slot, int)
      : matrices(matrices),
        transformation(transformation),
        job(*reinterpret_cast<Job*>(scratch)),
        helpers(roster, slot, !HAS_HELPERS) {}
  XL_INLINE bool is_leader() const { return helpers.rank == 0; }
  XL_INLINE void wait() { helpers.wait(); }
  XL_INLINE void leave() { helpers.leave(); }
  XL_INLINE Pack<Scalar>* basis() { return transformation.basis; }
  XL_INLINE void start_change_of_basis(Update update) { start(update, false, 0); }

  // The leader starts an update. On return the first `urgent` columns are done, but for a barrier,
  // and all the rest once `helpers.wait()` has returned.
  XL_INLINE void start(Update update, bool is_chain, int urgent) {
    helpers.wait();
    // The leader's share is fixed before the branch. Given variables that change inside it, ptxas
    // has spilled one there alone, and reloaded it on both paths.
    const bool is_helped = helpers.count > 0;
    const int split =
        smaller(update.columns.first + (is_helped ? urgent : matrices.n), update.columns.end);
    const Update own_update{{update.rows.first, is_helped ? update.rows.first : update.rows.end},
                            {update.columns.first, split},
                            update.entries,
                            update.fronts};
    const SchurMatrices own_matrices{matrices.h, is_helped ? nullptr : matrices.z, matrices.n};
    if (is_helped) {
      if (threadIdx.x == 0)
        job.update = {update.rows, {split, update.columns.end}, update.entries, update.fronts};
      copy_transformation(job.transformation, transformation);
      helpers.post(1 - helpers.job());
    }
    // Spreading the urgent columns thinly pays if the block takes them all at once, and a bulge's
    // arithmetic outweighs a shuffle.
    constexpr bool kSpreads =
        HAS_HELPERS && kWindowSteps * kBulges <= THREADS && sizeof(Scalar) > 4;
    constexpr int kOwnBulges = kSpreads ? 1 : kLaneBulges;
    apply_update<kOwnBulges>(own_matrices, own_update, transformation, is_chain);
  }

  // All that a helper does.
  template <class Deflate>
  XL_INLINE void help(Deflate) {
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
