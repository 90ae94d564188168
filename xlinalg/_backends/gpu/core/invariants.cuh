// The last check on a solver: the sums of the eigenvalues and of their squares are the traces of A
// and of its square. A backward stable solver keeps both, however ill-conditioned the values are.
#pragma once
#include "_backends/gpu/core/matrix.cuh"
#include "_backends/gpu/core/status.cuh"
#include "_backends/gpu/core/team.cuh"

// Sums over a matrix or over its eigenvalues. The matrix is scaled to a norm of at least about one.
template <class T>
struct PowerSums {
  T first = T(0), second = T(0);

  // A diagonal entry, or an eigenvalue.
  XL_INLINE void add(T value) { first += value, second = multiply_add(value, value, second); }
  // An entry off the diagonal of a Hermitian matrix, together with its mirror image.
  template <class U>
  XL_INLINE void add_pair(U entry) {
    second = multiply_add(T(2), abs2(entry), second);
  }

  template <class Team>
  XL_INLINE PowerSums summed(const Team& team) const {
    return {team.sum(first), team.sum(second)};
  }
  XL_INLINE PowerSums operator-(PowerSums other) const {
    return {first - other.first, second - other.second};
  }

  // For a difference of sums: whether rounding explains it, in a matrix of order n whose entries'
  // squared sizes add up to `squares`. NaN and infinity never pass.
  XL_INLINE bool is_rounding(int n, RealOf<T> squares) const {
    using R = RealOf<T>;
    const R tolerance = 64 * Limits<R>::eps * n, bound = tolerance * (squares + 1);
    return (abs2(first) <= tolerance * bound) & (max_part(second) <= bound) & is_finite(second);
  }
};

// The status of a Hermitian matrix with these sums, whose iteration gave that spectrum.
template <class R>
XL_INLINE Status hermitian_status(bool converged, int n, PowerSums<R> matrix,
                                  PowerSums<R> spectrum) {
  if (!converged) return kNotConverged;
  return (spectrum - matrix).is_rounding(n, matrix.second) ? kSolved : kInconsistent;
}

// The sums of a general matrix.
template <class R>
struct GeneralSums {
  PowerSums<Complex<R>> powers;
  R squares;

  // The whole team calls. `a` must be synced.
  template <class Team, class T>
  static XL_INLINE GeneralSums of(const Team& team, Matrix<T> a, int n) {
    PowerSums<T> sums;
    R squares = 0;
    XL_SHARE_OUT(j, team, 0, n) {
      sums.first += a(j, j);
#pragma unroll 1
      for (int i = 0; i < n; ++i)
        sums.second = multiply_add(a(i, j), a(j, i), sums.second), squares += abs2(a(i, j));
    }
    sums = sums.summed(team);
    return {{sums.first, sums.second}, team.sum(squares)};
  }

  // The whole team calls. `eigenvalues` must be synced.
  template <class Team>
  XL_INLINE bool agree_with(const Team& team, const Complex<R>* eigenvalues, int n) const {
    PowerSums<Complex<R>> spectrum;
    XL_SHARE_OUT(k, team, 0, n) spectrum.add(eigenvalues[k]);
    return (spectrum.summed(team) - powers).is_rounding(n, squares);
  }
};
