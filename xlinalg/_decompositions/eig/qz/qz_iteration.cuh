// The QZ iteration, with the tests for deflation of LAPACK's xHGEQZ.
//
// In:  a Hessenberg-triangular pencil whose core has norms near one, or zero.
// Out: the core's eigenvalues, and h triangular but for a 2 x 2 block for each conjugate pair.
// The whole team calls. All must be synced on entry, and is synced on exit.
#pragma once
#include "_decompositions/eig/qz/qz_check.cuh"
#include "_decompositions/eig/qz/qz_deflation.cuh"
#include "_decompositions/eig/qz/qz_sweep.cuh"

// Every so many sweeps without a deflation, the shift is an exceptional one.
constexpr int kSweepsInCycle = 8;
// After so many, an entry that is small only beside the norm counts as zero too.
constexpr int kPatientSweeps = 12;

// Of sweeps and deflations together.
XL_INLINE int most_rounds(int n) { return 40 * n + 200; }

// The unreduced block that ends at row `last`.
template <class Team>
XL_INLINE Span find_block(const Team& team, const Pencil& p, int last, Roundoff roundoff,
                          int stalls) {
  const Real negligible = stalls < kPatientSweeps ? kSafeSquare<Real> : roundoff.of_h;
  int first = p.core.first;
#pragma unroll 1
  for (int k = last - team.rank; k > first; k -= team.size) {
    const Real beside = abs1(p.h(k, k)) + abs1(p.h(k - 1, k - 1));
    if (abs1(p.h(k, k - 1)) <= larger(negligible, Limits<Real>::eps * beside)) first = k;
  }
  return {team.max(first), last};
}

// A row of the block whose diagonal entry of t counts as zero, or -1. It is the nearest to an end.
template <class Team>
XL_INLINE int find_infinite(const Team& team, const Pencil& p, Span block, Real negligible) {
  int found = -1;  // Twice the distance from the middle, doubled again, and one more if above it.
  XL_SHARE_OUT(k, team, block.first, block.last + 1) {
    const int offset = 2 * k - block.first - block.last;
    if (abs1(p.t(k, k)) <= negligible)
      found = larger(found, offset < 0 ? 1 - 2 * offset : 2 * offset);
  }
  found = team.max(found);
  return found < 0 ? -1 : (block.first + block.last + (found % 2 ? -1 : 1) * (found / 2)) / 2;
}

// The shifts of a lone bulge, in the sweep of this number since the last deflation.
XL_INLINE BulgeShifts lone_shifts(const Pencil& p, Span block, int sweep, Real floor) {
  Value shift = corner_shift(p, block.last, floor);
  if (sweep % kSweepsInCycle == 0)
    shift = shift_out_of_cycle(p, block, shift, sweep / kSweepsInCycle, floor);
  return BulgeShifts::from(shift);
}

// With one bulge at a time. All the teams of a warp call together, and stay in step. A team with
// nothing to solve has an empty core. `turns` is shared room for a rotation for each row.
// Returns whether it converged.
template <int kWidth>
XL_INLINE bool iterate_qz(const Pencil& p, Roundoff roundoff, Turn* turns) {
  const Lanes<kWidth, true> in_step;
  const Lanes<kWidth> team;
  Span block = p.core;
  int stalls = 0, rounds = most_rounds(p.n);
  for (;;) {
    const bool is_busy = block.last >= p.core.first && rounds > 0;
    if (!any_team<kWidth>(is_busy)) break;
    const int before = block.first;
    block = find_block(in_step, p, block.last, roundoff, stalls);
    if (block.first != before) stalls = 0;
    const int infinite = find_infinite(in_step, p, block, roundoff.of_t);
    const Turner<Lanes<kWidth>> turner{team, p, block, *turns};
    in_step.sync();
    if (is_busy && block.first > p.core.first) turner.clear(p.h(block.first, block.first - 1));
    // As in LAPACK, an eigenvalue that has split off keeps its beta, however small.
    const int size = block.last + 1 - block.first;
    const bool splits_off = is_busy && (size == 1 || (size == kDegree && infinite < 0));
    const bool deflates = is_busy && !splits_off && infinite >= 0;
    if (splits_off) block.last = block.first - 1;
    if (deflates) deflate_infinite(turner, infinite), --rounds;
    in_step.sync();
    // The others wait, so that all sweep together.
    if (any_team<kWidth>(splits_off | deflates)) continue;
    BulgeShifts shifts{};
    if (is_busy) shifts = lone_shifts(p, block, ++stalls, roundoff.of_t), --rounds;
    sweep_alone<kWidth>(p, block, shifts, roundoff.of_t, is_busy);
  }
  const bool has_converged = block.last < p.core.first;
  if (has_converged) settle_diagonal(team, p, turns);
  in_step.sync();
  return has_converged;
}
