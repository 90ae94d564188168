// The scale at which Jacobi's method solves a Hermitian matrix, and what is rounding error there.
//
// Judged beside the norm alone, a graded matrix would lose its small eigenvalues. So the matrix is
// scaled far up, where the squares of its small entries do not underflow either.
#pragma once
#include "_backends/gpu/core/scalar.cuh"

// The largest entry lies near kJacobiPeak, and sizes are told apart down to kLeastSize.
constexpr Real kJacobiPeak = Real(sizeof(Real) == 4 ? 0x1p48 : 0x1p400);
constexpr Real kLeastSize = Real(sizeof(Real) == 4 ? 0x1p-20 : 0x1p-400);
// After so many sweeps only the norm counts.
constexpr int kPatientSweeps = 12;

// The size beside which the entries that join this diagonal entry must be rounding error.
XL_INLINE Real size_near(Real diagonal, bool is_patient) {
  return larger(is_patient ? kLeastSize : kJacobiPeak, smaller(kJacobiPeak, 16 * diagonal));
}
