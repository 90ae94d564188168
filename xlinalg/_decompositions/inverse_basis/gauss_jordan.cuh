// Inversion in place by Gauss and Jordan's method. Each pivot is the largest entry of its row,
// which keeps V Y - I as small as LU would (Dekker and Hoffmann, 1989).
//
// No column moves: row i ends as row pivots[i] of the inverse, and column j as column steps[j].
// Who: a team. Every function needs its input synced.
#pragma once
#include "_backends/gpu/core/matrix.cuh"
#include "_backends/gpu/core/status.cuh"
#include "_backends/gpu/core/team.cuh"

struct Pivoting {
  int* pivots;  // each row's column
  int* steps;   // each column's row, or n while it has none
};

// Takes the steps from `first` on, within a panel that holds their `rows`. Ends with a sync.
// Scratch: `rows` scalars.
template <class Team>
XL_INLINE void eliminate(const Team& team, Matrix<Scalar> panel, int first, int rows, int n,
                         Pivoting pivoting, Scalar* factors) {
#pragma unroll 1
  for (int k = 0; k < rows; ++k) {
    Real best = -1;
    int place = n;
    XL_SHARE_OUT(j, team, 0, n) {
      const Real size = sortable(abs1(panel(k, j)));
      if (pivoting.steps[j] == n && size > best) best = size, place = j;
    }
    const int pivot = -team.max(team.max(best) == best ? -place : -n);
    XL_SHARE_OUT(i, team, 0, rows) factors[i] = -panel(i, pivot);
    team.sync();
    const Scalar inverse = divide(Scalar(-1), factors[k]);
    XL_SHARE_OUT(j, team, 0, n) {
      if (j == pivot) pivoting.steps[j] = first + k, pivoting.pivots[first + k] = j;
      const Scalar quotient = j == pivot ? inverse : panel(k, j) * inverse;
      // Loads first, which stores between them would hold up.
#pragma unroll 1
      for (int top = 0; top < rows; top += 4) {
        Scalar sums[4];
#pragma unroll
        for (int r = 0; r < 4; ++r) {
          const int i = smaller(top + r, rows - 1);
          sums[r] = multiply_add(factors[i], quotient, j == pivot ? Scalar(0) : panel(i, j));
        }
#pragma unroll
        for (int r = 0; r < 4; ++r)
          if (top + r < rows) panel(top + r, j) = sums[r];
      }
      panel(k, j) = quotient;
    }
    team.sync();
  }
}

// The 2-norm from below, by the power method. Other norms would overstate it up to n times.
// Scratch: 2 n scalars. Ends with a sync.
template <class Team>
XL_INLINE Real estimate_norm(const Team& team, Matrix<const Scalar> x, int n, Scalar* vector) {
  Scalar* image = vector + n;
  XL_SHARE_OUT(i, team, 0, n) vector[i] = int(2654435769u * (i + 1) * (i + 1)) * Real(0x1p-31);
  Real norm = 1;
#pragma unroll 1
  for (int pass = 0; pass < 4; ++pass, x = x.transposed(), exchange(vector, image)) {
    team.sync();
    Real squares = 0;
    XL_SHARE_OUT(i, team, 0, n) {
      Scalar sum = Scalar(0);
#pragma unroll 4
      for (int j = 0; j < n; ++j) sum = multiply_add(x(i, j), vector[j], sum);
      squares += abs2(image[i] = conj(sum) * reciprocal(norm));
    }
    norm = square_root(team.sum(squares));
  }
  team.sync();
  return norm;
}

XL_INLINE Status status_of(bool finite, Real condition) {
  constexpr Real kLimit = sizeof(Real) == 4 ? 41285.09 : 27271342415.0;  // eps^(-2/3)
  return !finite ? kNotFinite : condition <= kLimit ? kSolved : kDependentVectors;
}

template <class Team>
XL_INLINE void write_inverse(const Team& team, Matrix<const Scalar> eliminated, int n,
                             Pivoting pivoting, Scalar* inverse) {
  XL_SHARE_OUT(j, team, 0, n) {
    Scalar* const column = inverse + pivoting.steps[j];
#pragma unroll 4
    for (int i = 0; i < n; ++i) column[pivoting.pivots[i] * n] = eliminated(i, j);
  }
}
