// One iteration of multishift QR: find the active block, deflate early, sweep. LAPACK's xLAQR0.
//
// In: the row-major Hessenberg matrix h, scaled to a norm near one, with no update outstanding.
// Out: the eigenvalues that converged, and in `record` and `transformations` what `catch_up` must
// apply before the next iteration. A block takes part; each thread has its own copy of the record.
#pragma once
#include "large_general/deflation.cuh"
#include "large_general/sweep.cuh"

constexpr int kExceptionalEvery = 6;
// After this many iterations without a deflation, entries small beside the norm count as zero.
constexpr int kPatience = 30;
constexpr int kMostStalls = 300;

template <int Threads>
struct IterationStage {
  union {
    DeflationStage deflation;
    SweepStage sweep;
    CatchUpStage catch_up;
  };
  Shifts<Real> shifts[kBulges];
  Deflation outcome;
  alignas(16) unsigned char team_scratch[16 * Threads / kLanes];
};

// Passes over the converged rows at the bottom, and returns the unreduced block above them.
template <class Team>
XL_INLINE Span find_active_block(const Team& team, Matrix<Scalar> h, int end, bool stalled,
                                 Value* eigenvalues) {
  int last = -1;
  for (int k = end - 1 - team.rank; k > 0 && last < 0; k -= team.size)
    if (!is_negligible(h, k, 0, end - 1) && !(stalled && abs1(h(k, k - 1)) <= Limits<Real>::eps))
      last = k;
  last = team.max(last);
  const int first = find_block_start(team, h, {0, last}, stalled);
  XL_SHARE_OUT(k, team, last + 1, end) {
    eigenvalues[k] = h(k, k);
    if (k > 0) h(k, k - 1) = 0;
  }
  return {first, last};
}

// Runs early deflation on the block's last `size` rows. If that deflates something, the window and
// the block's rows above it are updated.
template <int Threads>
XL_INLINE Deflation deflate_early(const Block<Threads>& team, IterationStage<Threads>& stage,
                                  Matrix<Scalar> h, Span block, int size, Value* eigenvalues,
                                  Transformations& transformations) {
  DeflationStage& work = stage.deflation;
  const int first = block.last + 1 - size;
  XL_SHARE_OUT(k, team, 0, work.kEntries) {
    const int i = k / work.kStride - 1, j = k % work.kStride - 1;
    const bool inside = unsigned(i) < unsigned(size) && unsigned(j) < unsigned(size);
    work.t[k] = inside ? h(first + i, first + j) : Scalar(0);
    work.v[k] = Real(inside && i == j);
  }
  const Scalar corner = first > block.first ? h(first, first - 1) : Scalar(0);
  team.sync();
  if (team.rank < kLanes) {
    const Deflation outcome = deflate_window(Warp(), work, size, corner, stage.shifts);
    if (team.rank == 0) stage.outcome = outcome;
  }
  team.sync();
  const Deflation outcome = stage.outcome;
  if (outcome.deflated == 0) return outcome;

  XL_SHARE_OUT(k, team, 0, size * kDeflationOrder) {
    const int i = k / kDeflationOrder, j = k % kDeflationOrder;
    transformations.basis[k] = work.basis()(i, j);
    if (j < size) h(first + i, first + j) = work.window()(i, j);
  }
  if (team.rank == 0 && first > block.first) h(first, first - 1) = work.bordered_window()(1, 0);
  XL_SHARE_OUT(k, team, size - outcome.deflated, size) eigenvalues[first + k] = work.eigenvalues[k];
  const int n = h.row_stride;
  change_basis<Threads>({h.data, nullptr, n, n}, block.first, first, [](int) { return true; },
                        work.basis(), first, size);
  team.sync();
  return outcome;
}

template <int Threads>
XL_INLINE void iterate(IterationStage<Threads>& stage, Matrix<Scalar> h, Record& record,
                       Value* eigenvalues, Transformations& transformations) {
  const Block<Threads> team{stage.team_scratch};
  Span block = find_active_block(team, h, record.unconverged, record.stalls > kPatience, eigenvalues);
  const int size = smaller(kDeflationOrder, block.last + 1 - block.first);
  Deflation outcome{0, 0};
  if (size > 0) outcome = deflate_early(team, stage, h, block, size, eigenvalues, transformations);
  record.window_first = block.last + 1 - size;
  record.window_size = outcome.deflated > 0 ? size : 0;
  block.last -= outcome.deflated;
  record.stalls = block.last + 1 < record.unconverged ? 0 : record.stalls + 1;
  record.unconverged = block.last + 1;

  // No sweep if the next window takes in the whole block, or this one has left too few shifts.
  const int rows = block.last + 1 - block.first;
  const bool sweeps = record.stalls > 0 ? rows >= 3
                                        : rows > kDeflationOrder && 2 * outcome.bulges > kBulges;
  record.sweep = {block.first, block.last, sweeps ? outcome.bulges : 0};
  if (!sweeps) return;
  if (outcome.bulges == 0 || (record.stalls > 0 && record.stalls % kExceptionalEvery == 0)) {
    record.sweep.bulges = smaller(kBulges, (rows - 1) / 2);
    if (team.rank < record.sweep.bulges) {
      const int k = block.last - 2 * team.rank;
      stage.shifts[team.rank] =
          exceptional_shifts(h(k, k), abs1(h(k, k - 1)) + abs1(h(k - 1, k - 2)));
    }
  }
  run_sweep(team, stage.sweep, h, record.sweep, stage.shifts, transformations.log);
}
