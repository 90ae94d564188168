// Multishift QR: find the active block, deflate early, sweep, and again. LAPACK's xLAQR0.
//
// In: the Hessenberg matrix H, scaled to a norm near one. Out: its eigenvalues, in the diagonal's
// order. With Z, also Z <- Z Q and H <- Q^H H Q, which is upper triangular but for a 2 x 2 block
// for each conjugate pair of a real H. The leading block takes part.
//
// Defines: HAS_FRAME, whether the sweep is that of large matrices.
#pragma once
#include "_stages/qr_iteration/deflation.cuh"
// Either gives `SweepStage`, `Workers` and `run_sweep`.
#if HAS_FRAME
#include "_stages/qr_iteration/long_sweep.cuh"
#else
#include "_stages/qr_iteration/sweep.cuh"
#endif

using Team = Block<THREADS>;
static_assert(!kRunsTwice || Team::warps > 1);

struct IterationStage {
  union {
    Transformation transformation;
    // Of the window, for finding shifts. A sweep reads one row beyond it.
    Scalar copy[kRunsTwice ? (kDeflationOrder + 1) * DeflationStage::kStride : 1];
  };
  union {
    DeflationStage deflation;
    SweepStage sweep;
  };
  alignas(16) unsigned char team_scratch[16 * Team::warps];
  ShiftPair shifts[kBulges];
  Deflation outcome;
  unsigned helpers_slot;
};

// The unreduced block that ends at row `last`.
// Once `stalled`, entries that are small only beside the matrix's norm count as zero too.
XL_INLINE Span find_active_block(const Team& team, Matrix<Scalar> h, int last, bool stalled) {
  int first = 0;
#pragma unroll 1
  for (int k = last - team.rank; k > first; k -= team.size)
    if (is_negligible(h, k, 0, last) || (stalled && abs1(h(k, k - 1)) <= Limits<Real>::eps))
      first = k;
  first = team.max(first);
  if (team.rank == 0 && first > 0) h(first, first - 1) = 0;
  return {first, last};
}

// Not inlined, to keep it clear of the values that a kernel with calls has to spill.
inline __device__ __noinline__ void run_deflation_twice(int size, Scalar corner,
                                                        Value* eigenvalues) {
  constexpr int kStride = DeflationStage::kStride;
  IterationStage& stage = *shared_memory<IterationStage>();
  const Team team{stage.team_scratch};
  const Matrix<Scalar> window = stage.deflation.window(), copy{stage.copy + 1, kStride};
  int kept = size;
  // A loop, since each copy of a run is slow to compile.
#pragma unroll 1
  for (int is_second = 0;; ++is_second) {
    if (team.rank < kLanes) {
      const Deflation outcome = EarlyDeflation(stage.deflation, kept, corner, is_second, copy.data)
                                    .run(eigenvalues, stage.shifts);
      if (team.rank == 0) stage.outcome = {size - kept + outcome.deflated, outcome.bulges};
    } else if (kept < size && team.rank < 2 * kLanes) {
      EarlyDeflation(stage.deflation, size, corner).restore_hessenberg_form(kept);
    }
    if (is_second) return;
    team.sync();
    kept -= stage.outcome.deflated;
    XL_SHARE_OUT(k, team, 0, (kept + 1) * kStride) {
      const int i = k / kStride, j = k % kStride - 1;
      copy(i, j) = (i < kept) & (j < kept) ? window(i, j) : Scalar(0);
    }
    team.sync();
  }
}

// Runs early deflation on the block's last rows, and starts the updates if anything was deflated.
XL_INLINE Deflation deflate_early(const Team& team, IterationStage& stage, Workers& workers,
                                  Span block, Value* eigenvalues) {
  constexpr int kOrder = kDeflationOrder, kStride = DeflationStage::kStride;
  const int end = block.last + 1, first = larger(block.first, end - kOrder), size = end - first;
  const Matrix<Scalar> h = workers.matrices.h.from(first, first);
  const Matrix<Scalar> window = stage.deflation.window(), basis = stage.deflation.basis();
  const Scalar corner = first > block.first ? h(0, -1) : Scalar(0);
  XL_SHARE_OUT_UNROLLED(4, k, team, 0, kOrder * kStride) {
    const int i = k / kStride, j = k % kStride - 1;
    const bool inside = (i < size) & (j >= 0) & (j < size);
    window(i, j) = inside ? h(i, j) : Scalar(0);
    basis(i, j) = Real(inside & (i == j));
  }
  team.sync();
  if constexpr (kRunsTwice) {
    run_deflation_twice(size, corner, eigenvalues + first);
  } else if (team.rank < kLanes) {
    const Deflation outcome =
        EarlyDeflation(stage.deflation, size, corner).run(eigenvalues + first, stage.shifts);
    if (team.rank == 0) stage.outcome = outcome;
  }
  team.sync();
  const Deflation outcome = stage.outcome;
  if (outcome.deflated == 0 || size == 1) return outcome;

  XL_SHARE_OUT(k, team, 0, kOrder * kOrder) {
    const int i = k / kOrder, j = k % kOrder;
    reinterpret_cast<Scalar*>(stage.transformation.basis)[k] = basis(i, j);
    if ((i < size) & (j < size)) h(i, j) = window(i, j);
  }
  if (team.rank == 0 && first > block.first) h(0, -1) = window(0, -1);
  const Range lines = workers.matrices.z ? Range{0, workers.matrices.n} : Range{block.first, end};
  workers.start_change_of_basis({{lines.first, first}, {end, lines.end}, {first, end}, {}},
                                stage.transformation);
  return outcome;
}

// Returns whether the iteration converged.
XL_INLINE bool iterate(IterationStage& stage, Workers& workers, Value* eigenvalues) {
  constexpr int kExceptionalEvery = 6, kStalledAfter = 30, kMostStalls = 300;
  const Team team{stage.team_scratch};
  const Matrix<Scalar> h = workers.matrices.h;
  int last = workers.matrices.n - 1, stalls = 0;
  // Bounded: each pass lowers `last`, or raises `stalls`.
  while (last >= 0 && stalls < kMostStalls) {
    Span block = find_active_block(team, h, last, stalls > kStalledAfter);
    auto [deflated, bulges] = deflate_early(team, stage, workers, block, eigenvalues);
    workers.wait();
    last = block.last -= deflated;
    stalls = deflated > 0 ? 0 : stalls + 1;

    // No sweep if the next window takes in the whole block, or this one has left too few shifts.
    const int rows = block.last + 1 - block.first;
    if (deflated > 0 ? rows <= kDeflationOrder || 4 * bulges <= kBulges : rows < 3) continue;
    if (bulges == 0 || stalls % kExceptionalEvery == kExceptionalEvery - 1) {
      bulges = smaller(kBulges, (rows - 1) / 2);
      // The first try is LAPACK's: a window's own QR has already told close eigenvalues apart.
      const int attempt = stalls / kExceptionalEvery + 1, row = last - 2 * team.rank;
      if (team.rank < bulges)
        stage.shifts[team.rank] = ShiftPair::exceptional(h, block.first, row, attempt);
    }
    run_sweep(stage.sweep, workers, block, {stage.shifts, bulges});
  }
  if (HAS_FRAME) workers.wait();
  return last < 0;
}
