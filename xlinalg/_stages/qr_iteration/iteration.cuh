// Multishift QR: find the active block, deflate early, sweep, and again. LAPACK's xLAQR0.
//
// In: the Hessenberg matrix H, scaled to a norm near one. Out: its eigenvalues, in the diagonal's
// order. With Z, also Z <- Z Q and H <- Q^H H Q, which is upper triangular but for a 2 x 2 block
// for each conjugate pair of a real H. The leading block takes part.
//
// For a large matrix a helper can deflate early while the chain is on its way down. The shifts that
// it finds then serve the sweep after this one.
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

// How early deflation suits the rows that a block has left.
struct DeflationRule {
  int least_window, rows_per_window_row;
  int beside_from;  // With so many rows above the window, at least 3, it runs beside the sweep.

  XL_INLINE Range window_of(Span block) const {
    const int end = block.last + 1;
    const int wanted = larger(least_window, (end - block.first) / rows_per_window_row);
    return {
        larger(block.first, end - (HAS_FRAME ? smaller(wanted, kDeflationOrder) : kDeflationOrder)),
        end};
  }
};

struct IterationStage {
  Transformation transformation;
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

// Early deflation of a block's last `rows`, with its outcome in the stage. If anything was
// deflated, the rest of the matrix owes the change to `found_basis`.
XL_INLINE void deflate_window(Matrix<Scalar> whole, Span block, Range rows, Value* eigenvalues,
                              ShiftRequest shifts, Pack<Scalar>* found_basis) {
  constexpr int kOrder = kDeflationOrder, kStride = DeflationStage::kStride;
  IterationStage& stage = *shared_memory<IterationStage>();
  const Team team{stage.team_scratch};
  const int size = rows.size();
  const Matrix<Scalar> h{in_global_memory(&whole(rows.first, rows.first)), whole.row_stride};
  const Matrix<Scalar> window = stage.deflation.window(), basis = stage.deflation.basis();
  const Scalar corner = rows.first > block.first ? h(0, -1) : Scalar(0);
  XL_SHARE_OUT_UNROLLED(4, k, team, 0, kOrder * kStride) {
    const int i = k / kStride, j = k % kStride - 1;
    const bool inside = (i < size) & (j >= 0) & (j < size);
    window(i, j) = inside ? h(i, j) : Scalar(0);
    basis(i, j) = Real(inside & (i == j));
  }
  team.sync();
#if DEFLATION_ORDER > 32
  const Team& members = team;
#else
  const Warp members;  // Its barriers cost less.
#endif
  if (team.rank < members.size) {
    const Deflation outcome = EarlyDeflation(members, stage.deflation, size, corner)
                                  .run(eigenvalues + rows.first, shifts);
    if (team.rank == 0) stage.outcome = outcome;
  }
  team.sync();
  if (stage.outcome.deflated == 0 || size == 1) return;

  XL_SHARE_OUT(k, team, 0, kOrder * kOrder) {
    const int i = k / kOrder, j = k % kOrder;
    reinterpret_cast<Scalar*>(found_basis)[k] = basis(i, j);
    if ((i < size) & (j < size)) h(i, j) = window(i, j);
  }
  if (team.rank == 0 && rows.first > block.first) h(0, -1) = window(0, -1);
}

// One copy serves the leader and its helpers, so that the bits do not depend on who calls.
inline __device__ __noinline__ void deflate_in_common(Matrix<Scalar> h, Span block, Range rows,
                                                      Value* eigenvalues, ShiftRequest shifts,
                                                      Pack<Scalar>* basis) {
  deflate_window(h, block, rows, eigenvalues, shifts, basis);
}

XL_INLINE auto deflation_by(Workers& workers, Value* eigenvalues) {
  return [&workers, eigenvalues](Span block, Range rows, ShiftRequest shifts) {
    const Matrix<Scalar> h = workers.matrices.h;
    if (HAS_FRAME) deflate_in_common(h, block, rows, eigenvalues, shifts, workers.basis());
    else deflate_window(h, block, rows, eigenvalues, shifts, workers.basis());
    return shared_memory<IterationStage>()->outcome;
  };
}

// Returns whether the iteration converged.
XL_INLINE bool iterate(IterationStage& stage, Workers& workers, DeflationRule rule,
                       Value* eigenvalues) {
  constexpr int kExceptionalEvery = 6, kStalledAfter = 30, kMostStalls = 300;
  const Team team{stage.team_scratch};
  const Matrix<Scalar> h = workers.matrices.h;
  const auto deflate = deflation_by(workers, eigenvalues);
  int last = workers.matrices.n - 1, stalls = 0;
  int bulges = 0;  // for which `stage` has shifts
  const auto has_enough_shifts = [&] { return 4 * bulges > kBulges; };
  const auto count = [&](int deflated) {
    last -= deflated, stalls = deflated > 0 ? 0 : stalls + 1;
  };
  // Bounded: each pass lowers `last`, or raises `stalls`.
  while (last >= 0 && stalls < kMostStalls) {
    Span block = find_active_block(team, h, last, stalls > kStalledAfter);
    const Range window = rule.window_of(block);
#if HAS_FRAME
    // Shifts that are a sweep old cost a sixth more sweeps, and are used only while all goes well.
    const bool is_beside =
        stalls == 0 && has_enough_shifts() && window.first - block.first >= rule.beside_from;
    if (is_beside) workers.start_deflation(block, window, deflate);
    else
#endif
    {
      const Deflation outcome = deflate(block, window, {stage.shifts});
      if (outcome.deflated > 0 && window.size() > 1)
        workers.start_change_of_basis(update_for_deflation(workers.matrices, block, window));
      workers.wait();
      count(outcome.deflated);
      block.last = last;
      // A small block that has split off leaves the shifts for the large one above it.
      if (last < block.first) continue;
      bulges = outcome.bulges;

      // No sweep if the next window takes in the whole block, or this one has left too few shifts.
      const int rows = block.last + 1 - block.first;
      if (stalls == 0 ? rows <= window.size() || !has_enough_shifts() : rows < 3) continue;
      if (bulges == 0 || stalls % kExceptionalEvery == kExceptionalEvery - 1) {
        bulges = smaller(kBulges, (rows - 1) / 2);
        // The first try is LAPACK's: a window's own QR has already told close eigenvalues apart.
        const int attempt = stalls / kExceptionalEvery + 1, row = last - 2 * team.rank;
        if (team.rank < bulges)
          stage.shifts[team.rank] = ShiftPair::exceptional(h, block.first, row, attempt);
      }
    }
    run_sweep(stage.sweep, workers, block, {stage.shifts, bulges});
#if HAS_FRAME
    if (is_beside) {
      const Deflation outcome = workers.board.outcome;
      count(outcome.deflated);
      bulges = outcome.bulges;
      if (team.rank < bulges) stage.shifts[team.rank] = workers.board.shifts[team.rank];
    }
#endif
  }
  if (HAS_FRAME) workers.wait();
  return last < 0;
}
