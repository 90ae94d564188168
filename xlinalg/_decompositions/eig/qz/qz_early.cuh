// Aggressive early deflation for pencils, after Kagstrom and Kressner (2006); LAPACK's xLAQZ2.
//
// In:  a window at the bottom of an unreduced block, with identities as its bases. Unless its core
//      is all of the block, the row and the column before the core come with it.
// Out: how many eigenvalues have converged, and shifts for the next sweep. If any have, the window
//      is in Hessenberg-triangular form again.
//
// QZ on the core turns the one entry left of it into a spike. Eigenvalues whose share of the spike
// is negligible have converged. The search stops at the first that has not: QZ finds them nearly in
// order, and swapping blocks of a pencil can be unstable. One warp takes part, in shared memory.
#pragma once
#include "_decompositions/eig/qz/qz_chain.cuh"
#include "_decompositions/eig/qz/qz_iteration.cuh"
#include "_decompositions/eig/qz/qz_reduction.cuh"

struct Deflation {
  int deflated, bulges;  // Both are zero if the window did not converge.
};

// Deals the eigenvalues of these rows out to bulges, the last first. Those of a real pencil go in
// pairs. Returns the number of bulges, and repeats their shifts to fill the chain.
template <int kBulges>
XL_INLINE int deal_shifts(const Pencil& window, Span rows, Real floor, Chain<kBulges>& chain) {
  Value single = Real(0);
  bool has_single = false;
  int bulges = 0;
#pragma unroll 1
  for (int k = rows.last; k >= rows.first && bulges < kBulges; --k) {
    const Value shift = window.alpha[k] * inverse_of_diagonal(window.beta[k], floor);
    if (kIsComplex<Scalar> || window.pairing(k) > 0) {
      chain.shifts[bulges++] = BulgeShifts::from(shift);
    } else if (window.pairing(k) == 0) {
      if (has_single)
        chain.shifts[bulges].of[0] = single, chain.shifts[bulges++].of[kDegree - 1] = shift;
      single = shift, has_single = !has_single;
    }
  }
#pragma unroll 1
  for (int b = bulges; b < kBulges && bulges > 0; ++b) chain.shifts[b] = chain.shifts[b - bulges];
  return bulges;
}

// Only the first lane learns the number of bulges. `turns` is room for a rotation for each row.
template <int kBulges>
XL_INLINE Deflation deflate_early(Pencil window, Roundoff roundoff, Turn* turns,
                                  Chain<kBulges>& chain) {
  const Warp warp;
  const int first = window.core.first;
  if (!iterate_qz<kLanes>(window, roundoff, turns)) return {0, 0};
  if (first == 0) return {window.n, 0};

  const Matrix<Scalar> h = window.h;
  const Scalar corner = h(1, 0);
  int last = 0;  // of the rows that have not converged
  XL_SHARE_OUT(k, warp, 1, window.n) {
    const int pairing = window.pairing(k);
    Real yardstick = abs1(h(k, k));
    if (pairing)
      yardstick += quick_root(abs1(h(k, k + pairing))) * quick_root(abs1(h(k + pairing, k)));
    if (yardstick == 0) yardstick = abs1(corner);
    if (abs1(corner * window.qh(k, 1)) > larger(kSafeSquare<Real>, Limits<Real>::eps * yardstick))
      last = k + (pairing > 0);
  }
  last = warp.max(last);
  const int bulges = warp.rank == 0 ? deal_shifts(window, {1, last}, roundoff.of_t, chain) : 0;
  const int deflated = window.n - 1 - last;
  if (deflated == 0) return {0, bulges};

  warp.sync();
  XL_SHARE_OUT(k, warp, 1, window.n) h(k, 0) = k <= last ? corner * window.qh(k, 1) : Scalar(0);
  warp.sync();
  reduce_to_hessenberg_triangular<kLanes, 1>(window, last);
  return {deflated, bulges};
}
