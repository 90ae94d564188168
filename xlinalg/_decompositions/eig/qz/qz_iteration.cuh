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

// With one bulge at a time. `slot` is shared room for a rotation. Returns whether it converged.
template <class Team>
XL_INLINE bool iterate_qz(const Team& team, const Pencil& p, Roundoff roundoff, Turn& slot) {
  Span block = p.core;
  int last = p.core.last, stalls = 0, rounds = most_rounds(p.n);
  // Finds the last unreduced block, and returns whether it could be made smaller without a sweep.
  const auto deflate = [&] {
    const Span before = block;
    block = find_block(team, p, last, roundoff, stalls);
    if (block.first != before.first || block.last != before.last) stalls = 0;
    // As in LAPACK, an eigenvalue that has split off keeps its beta, however small.
    const int infinite = block.first < last ? find_infinite(team, p, block, roundoff.of_t) : -1;
    team.sync();
    const Turner<Team> turner{team, p, block, slot};
    if (block.first > p.core.first) turner.clear(p.h(block.first, block.first - 1));
    if (block.first == last) {
      if (team.rank == 0) record_eigenvalue(p, last, p.h(last, last), p.t(last, last));
      turner.finish();
      --last;
    } else if (infinite >= 0) {
      deflate_infinite(turner, infinite);
    } else if (!kIsComplex<Scalar> && block.first == last - 1) {
      if (settle_real_block(turner)) last -= 2;
    } else {
      return false;
    }
    return true;
  };

  for (;;) {
    // An inner loop, so that the teams of a warp start their sweeps together.
    while (last >= p.core.first && --rounds > 0 && deflate()) continue;
    if (last < p.core.first || rounds == 0) return last < p.core.first;
    sweep_alone(team, p, block, lone_shifts(p, block, ++stalls, roundoff.of_t), roundoff.of_t);
  }
}
