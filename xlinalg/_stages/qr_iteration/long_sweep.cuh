// One multishift QR sweep of a large matrix. The leading block chases the chain, and updates only
// the columns that its next window needs. The other updates become tasks.
//
// In: an unreduced block of H with at least three rows and exact zeros beside both its corners, and
// the chain's shifts. Out: H; and Z, once the helpers have finished.
#pragma once
#include "_stages/qr_iteration/frame.cuh"
#include "_stages/qr_iteration/next_columns.cuh"
#include "_stages/qr_iteration/updates.cuh"

// The reflectors go to the `Transformation` in shared memory, and from there to the sweep's `log`.
// Inlined, its values would be hoisted out of the loop of windows, and spilled around each task.
__device__ __noinline__ void chase_window(SweepStage& stage, Scalar* h, int stride, Span block,
                                          Range bounds, Range fronts, Chain chain,
                                          ChainReflector* log) {
  ChainReflector* const staged = shared_memory<Transformation>()->log;
  Window(stage, {in_global_memory(h), stride}, block, bounds, fronts, chain).chase(staged);
  copy_steps(in_global_memory(log) + fronts.first * kBulges, staged, fronts.size());
}

__device__ __noinline__ void prepare_next_window(SweepStage& stage, Scalar* h, int stride,
                                                 Range columns, Range entries, Range fronts) {
  reflect_next_columns(in_global_memory(h), stride, columns, entries, fronts, stage.corner);
}

// An early deflation that is under way ends just before the chain reaches its rows. That place is
// fixed, so the bits do not depend on who is quicker.
XL_INLINE void run_sweep(SweepStage& stage, Workers& workers, Span block, Chain chain) {
  const SchurMatrices matrices = workers.matrices;
  const int padded = matrices.h.row_stride;
  Range bounds{round_down(block.first, 4), round_up(block.last + 1, 4)};
  const Range lines = matrices.z ? Range{0, padded} : bounds;
  Range all_fronts{bounds.first, bounds.end + kChainRows};
  const int basis_rows = matrices.z ? padded : 0;
  const int postponed = smaller(workers.postponed_rows, basis_rows);

  auto* const state = reinterpret_cast<Pack<Real>*>(&stage.state);
#pragma unroll 1
  for (unsigned k = threadIdx.x; k < sizeof(FrameState) / sizeof(*state); k += THREADS)
    state[k] = {};
#pragma unroll 1
  for (int front = all_fronts.first; front < all_fronts.end; front += kWindowSteps) {
    if (const Range rows = workers.deflating_rows();
        workers.is_deflating() && front + kWindowSteps >= rows.first) {
      if (const int deflated = workers.finish_deflation().deflated) {
        workers.start_change_of_basis(update_for_deflation(matrices, block, rows));
        workers.wait();
        block.last -= deflated;
        bounds.end = round_up(block.last + 1, 4), all_fronts.end = bounds.end + kChainRows;
      }
    }
    const Range fronts{front, smaller(front + kWindowSteps, all_fronts.end)};
    __syncthreads();
    chase_window(stage, matrices.h.data, padded, block, bounds, fronts, chain, workers.board.log());
    const Range entries{larger(bounds.first, front - kChainRows), smaller(bounds.end, fronts.end)};
    const Range urgent{entries.end, smaller(entries.end + kWindowSteps, bounds.end)};
    const bool has_worked =
        workers.start({{lines.first, entries.first}, {urgent.end, lines.end}, entries, fronts},
                      {postponed, basis_rows});
    if (urgent.size() == 0) continue;
    if (has_worked) {
      copy_steps(shared_memory<Transformation>()->log, workers.board.log() + front * kBulges,
                 fronts.size());
      __syncthreads();
    }
    prepare_next_window(stage, matrices.h.data, padded, urgent, entries, fronts);
  }
  workers.start({{}, {}, bounds, all_fronts}, {0, postponed});
}
