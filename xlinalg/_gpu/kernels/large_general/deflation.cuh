// Aggressive early deflation. After Braman, Byers and Mathias (2002), part II; LAPACK's xLAQR2.
//
// The window at the bottom of the active block is taken to Schur form, which turns the one entry
// left of it into a spike. Eigenvalues whose share of the spike is negligible have converged, and
// the others become shifts. The search stops at the first that has not converged: QR leaves them
// nearly sorted, so that reordering the Schur form would find hardly any more.
// One warp takes part, in shared memory.
#pragma once
#include "general/hessenberg.cuh"
#include "general/schur.cuh"
#include "large_general/catch_up.cuh"

// The window and its basis have one more row and column in front, where the spike goes.
struct DeflationStage {
  static constexpr int kStride = (kDeflationOrder + 1) | 1;
  static constexpr int kEntries = (kDeflationOrder + 1) * kStride;
  Value eigenvalues[kDeflationOrder];
  Scalar t[kEntries], v[kEntries];

  XL_INLINE Matrix<Scalar> bordered_window() { return {t, kStride}; }
  XL_INLINE Matrix<Scalar> bordered_basis() { return {v, kStride}; }
  XL_INLINE Matrix<Scalar> window() { return bordered_window().from(1, 1); }
  XL_INLINE Matrix<Scalar> basis() { return bordered_basis().from(1, 1); }
};

struct Deflation {
  int deflated, bulges;
};

// How many of the window's leading eigenvalues have not converged.
XL_INLINE int count_unconverged(DeflationStage& stage, int size, Scalar corner) {
  const Matrix<Scalar> v = stage.basis();
  while (size > 0) {
    const Value eigenvalue = stage.eigenvalues[size - 1];
    const int top = !kIsComplex<Scalar> && eigenvalue.im != 0 ? size - 2 : size - 1;
    const Real spike = abs1(corner) * larger(abs1(v(0, top)), abs1(v(0, size - 1)));
    const Real yardstick = is_zero(eigenvalue) ? abs1(corner) : abs1(eigenvalue);
    if (spike > larger(kNegligible<Real>, Limits<Real>::eps * yardstick)) break;
    size = top;
  }
  return size;
}

// Pairs up the last eigenvalues, conjugate with conjugate. Returns the number of pairs.
XL_INLINE int pair_shifts(const Value* eigenvalues, int count, Shifts<Real>* shifts) {
  int pairs = 0, single = -1;
  for (int k = count - 1; k >= 0 && pairs < kBulges; --k) {
    if (!kIsComplex<Scalar> && eigenvalues[k].im != 0) {
      shifts[pairs++] = {eigenvalues[k - 1], eigenvalues[k]};
      --k;
    } else if (single < 0) {
      single = k;
    } else {
      shifts[pairs++] = {eigenvalues[k], eigenvalues[single]};
      single = -1;
    }
  }
  return pairs;
}

// In: the window of `size` rows, the identity as its basis, zeros in both borders, and `corner`,
// the entry left of the window. Out: shifts and, if any eigenvalue was deflated, the window and the
// column left of it in Hessenberg form again. Only rank 0's result counts.
XL_INLINE Deflation deflate_window(const Warp& warp, DeflationStage& stage, int size, Scalar corner,
                                   Shifts<Real>* shifts) {
  if (!reduce_to_schur<true>(warp, stage.window(), size, {0, size - 1}, stage.basis(),
                             stage.eigenvalues))
    return {0, 0};
  const int unconverged = count_unconverged(stage, size, corner);
  if (unconverged < size) {
    XL_SHARE_OUT(i, warp, 0, unconverged)
      stage.bordered_window()(1 + i, 0) = corner * conj(stage.basis()(0, i));
    warp.sync();
    reduce_to_hessenberg<true>(warp, stage.bordered_window(), size + 1, {0, unconverged},
                               stage.bordered_basis());
  }
  return {size - unconverged,
          warp.rank == 0 ? pair_shifts(stage.eigenvalues, unconverged, shifts) : 0};
}
