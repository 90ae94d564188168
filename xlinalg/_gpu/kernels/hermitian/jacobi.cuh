// Cyclic Jacobi for a matrix so small that one thread holds it in registers.
//
// In: the diagonal and the entries above it, scaled so that the largest lies near one.
// Out: the eigenvalues in `diagonal`, in no order, and with kVectors their vectors as columns.
#pragma once
#include "core/givens.cuh"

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
      R remainder = 0;
#pragma unroll
      for (int i = 0; i < n * n; ++i)
        if (i / n < i % n) remainder += abs2(above[i / n][i % n]);
      if (remainder <= abs2(Limits<R>::eps / 4)) return true;
#pragma unroll
      for (int i = 0; i < n * n; ++i)
        if (i / n < i % n) annihilate<kVectors>(i / n, i % n);
    }
    return false;
  }

 private:
  // The rotation comes from cos(2 theta) by two inverse square roots and no division.
  template <bool kVectors>
  XL_INLINE void annihilate(int p, int q) {
    // Far below rounding error, but keeps the squares normal without a branch.
    constexpr R kLeastGap = R(sizeof(R) == 4 ? 0x1p-55 : 0x1p-490);
    const R difference = diagonal[p] - diagonal[q];
    const R half_gap = multiply_add(R(0.5), abs1(difference), kLeastGap);
    const R coupling = abs2(above[p][q]);
    const R half_inverse_radius = R(0.5) * inverse_sqrt(multiply_add(half_gap, half_gap, coupling));
    const R cosine_squared = multiply_add(half_gap, half_inverse_radius, R(0.5));
    const R secant = inverse_sqrt(cosine_squared);
    const R sine_per_entry = with_sign_of(half_inverse_radius * secant, difference);
    const Rotation<T> rotation{cosine_squared * secant, above[p][q] * sine_per_entry};

    const R shift = coupling * sine_per_entry * secant;
    diagonal[p] += shift;
    diagonal[q] -= shift;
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
