// The QZ iteration, with the tests for deflation of LAPACK's xHGEQZ.
//
// In:  a Hessenberg-triangular pencil whose core has norms near one, or zero.
// Out: the core's eigenvalues, and h triangular but for a 2 x 2 block for each conjugate pair.
// The whole team calls. All must be synced on entry, and is synced on exit.
#pragma once
#include "_decompositions/eig/qz/qz_deflation.cuh"
#include "_decompositions/eig/qz/qz_sweep.cuh"

// eps times the Frobenius norms of the core.
struct Roundoff {
  Real of_h, of_t;
};

// Shared memory. A chain's shifts are the eigenvalues of a copy of the block's last rows.
template <int kBulges>
struct QzStage {
  static constexpr int kOrder = kDegree * kBulges, kLine = kOrder | 1;
  Chain<kBulges> chain;
  Chain<1> window_chain;
  Value alpha[kOrder];
  Scalar h[kOrder * kLine], t[kOrder * kLine];
  Real beta[kOrder];
};
template <>
struct QzStage<1> {
  Chain<1> chain;
};

// Every so many sweeps without a deflation, the shift is an exceptional one.
constexpr int kSweepsInCycle = 8;
// After so many, an entry that is small only beside the norm counts as zero too.
constexpr int kPatientSweeps = 12;

// The unreduced block that ends at row `last`.
template <class Team>
XL_INLINE Span find_block(const Team& team, const Pencil& p, int last, Real negligible) {
  int first = p.core.first;
#pragma unroll 1
  for (int k = last - team.rank; k > first; k -= team.size) {
    const Real beside = abs1(p.h(k, k)) + abs1(p.h(k - 1, k - 1));
    if (abs1(p.h(k, k - 1)) <= larger(negligible, Limits<Real>::eps * beside)) first = k;
  }
  return {team.max(first), last};
}

// The last row of the block whose diagonal entry of t counts as zero, or -1.
template <class Team>
XL_INLINE int find_infinite(const Team& team, const Pencil& p, Span block, Real negligible) {
  int found = -1;
  XL_SHARE_OUT(k, team, block.first, block.last + 1)
    if (abs1(p.t(k, k)) <= negligible) found = k;
  return team.max(found);
}

// Returns whether it converged. `aim(block)` gives the chain its shifts and returns their number
// of bulges, or returns 0 to leave the block to a lone bulge.
template <int kBulges, class Team, class Aim>
XL_INLINE bool iterate_qz(const Team& team, const Pencil& p, Roundoff roundoff,
                          Chain<kBulges>& chain, Aim aim) {
  Span block = p.core;
  int last = p.core.last, stalls = 0, rounds = 40 * p.n + 200;
  // Finds the last unreduced block, and returns whether it could be made smaller without a sweep.
  const auto deflate = [&] {
    const Span before = block;
    block = find_block(team, p, last, stalls < kPatientSweeps ? kSafeSquare<Real> : roundoff.of_h);
    if (block.first != before.first || block.last != before.last) stalls = 0;
    // As in LAPACK, an eigenvalue that has split off keeps its beta, however small.
    const int infinite = block.first < last ? find_infinite(team, p, block, roundoff.of_t) : -1;
    team.sync();
    const Turner<Team> turner{team, p, block, chain.of_rows[0].of[0]};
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
    const bool is_exceptional = ++stalls % kSweepsInCycle == 0;
    const int bulges = is_exceptional ? 0 : aim(block);
    if (bulges == 0 && team.rank == 0) {
      Value shift = corner_shift(p, last, roundoff.of_t);
      if (is_exceptional)
        shift = shift_out_of_cycle(p, block, shift, stalls / kSweepsInCycle, roundoff.of_t);
      chain.shifts[0] = BulgeShifts::from(shift);
    }
    sweep_pencil(team, p, block, chain, larger(bulges, 1), roundoff.of_t);
  }
}

// Deals a window's eigenvalues out to bulges. Those of a real pencil go in pairs.
XL_INLINE void deal_shifts(const Pencil& window, Real floor, BulgeShifts* shifts) {
  Value single = Real(0);
  bool has_single = false;
#pragma unroll 1
  for (int k = window.n - 1; k >= 0; --k) {
    const Value shift = window.alpha[k] * inverse_of_diagonal(window.beta[k], floor);
    if (kIsComplex<Scalar> || window.pairing(k) > 0) {
      *shifts++ = BulgeShifts::from(shift);
    } else if (window.pairing(k) == 0) {
      if (has_single) shifts->of[0] = single, shifts++->of[kDegree - 1] = shift;
      single = shift, has_single = !has_single;
    }
  }
}

template <int kBulges, class Team>
XL_INLINE bool reduce_to_generalized_schur(const Team& team, const Pencil& p, Roundoff roundoff,
                                           QzStage<kBulges>& stage) {
  const auto alone = [](Span) { return 0; };
  if constexpr (kBulges == 1) {
    return iterate_qz(team, p, roundoff, stage.chain, alone);
  } else {
    return iterate_qz(team, p, roundoff, stage.chain, [&](Span block) {
      // One warp finds the shifts, in a number of steps that grows as their square. This many
      // bulges make that about as long as the sweep.
      int bulges = kBulges;
      while (kBulgeRows * bulges * bulges > 2 * (block.last + 1 - block.first)) bulges /= 2;
      if (bulges < 4) return 0;
      const int order = kDegree * bulges, top = block.last + 1 - order, line = stage.kLine;
      const Pencil window{order,       {0, order - 1}, {stage.h, 1, line}, {stage.t, 1, line},
                          stage.alpha, stage.beta};
      XL_SHARE_OUT(entry, team, 0, order * order) {
        const int i = entry % order, j = entry / order;
        window.h(i, j) = p.h(top + i, top + j), window.t(i, j) = p.t(top + i, top + j);
      }
      team.sync();
      const bool converged =
          team.rank < kLanes && iterate_qz(Warp(), window, roundoff, stage.window_chain, alone);
      if (converged && team.rank == 0) deal_shifts(window, roundoff.of_t, stage.chain.shifts);
      team.sync();
      return team.any(converged) ? bulges : 0;
    });
  }
}
