// Cyclic Jacobi for a matrix so small that one thread holds it in registers.
//
// In: the diagonal and the entries above it, scaled so that the largest lies near kJacobiPeak.
// Out: the eigenvalues in `diagonal`, in no order, and with kVectors their vectors as columns.
#pragma once
#include "_stages/jacobi/jacobi_rotation.cuh"
#include "_stages/jacobi/jacobi_scale.cuh"

template <class T, int n>
struct JacobiMatrix {
  using R = RealOf<T>;
  R diagonal[n];
  T above[n][n];  // only where the row is less than the column
  T vectors[n][n];

  // Returns whether the iteration converged.
  template <bool kVectors>
  XL_INLINE bool diagonalize() {
    constexpr int kMostSweeps = 30;
#pragma unroll
    for (int i = 0; i < n * n; ++i) vectors[i / n][i % n] = T(i / n == i % n);
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      R remainder = 0, least = kJacobiPeak;
#pragma unroll
      for (int i = 0; i < n * n; ++i)
        if (i / n < i % n) remainder += abs2(above[i / n][i % n]);
#pragma unroll
      for (int i = 0; i < n; ++i) least = smaller(least, abs1(diagonal[i]));
      const R size = size_near(least, sweep < kPatientSweeps);
      if (remainder <= abs2(size * (Limits<R>::eps / 4))) return true;
#pragma unroll
      for (int i = 0; i < n * n; ++i)
        if (i / n < i % n) annihilate<kVectors>(i / n, i % n);
    }
    return false;
  }

 private:
  template <bool kVectors>
  XL_INLINE void annihilate(int p, int q) {
    const JacobiRotation<T> rotation(diagonal[p], diagonal[q], above[p][q]);
    diagonal[p] += rotation.shift;
    diagonal[q] -= rotation.shift;
    above[p][q] = T(0);
#pragma unroll
    for (int k = 0; k < n; ++k) {
      if (k < p) {
        rotation.for_columns().apply(above[k][p], above[k][q]);
      } else if (k > q) {
        rotation.apply(above[p][k], above[q][k]);
      } else if (k != p && k != q) {
        T mirrored = conj(above[k][q]);
        rotation.apply(above[p][k], mirrored);
        above[k][q] = conj(mirrored);
      }
      if constexpr (kVectors) rotation.for_columns().apply(vectors[k][p], vectors[k][q]);
    }
  }
};
