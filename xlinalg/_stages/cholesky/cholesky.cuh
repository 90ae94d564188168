// The Cholesky factor L of a Hermitian matrix of order n <= N <= 32 (xPOTF2), and what one thread
// does with it to a vector in its registers (xTRSV, xTRMV).
//
// In:  a row of the matrix in each lane's registers.
// Out: L in shared memory, and whether the matrix is positive definite.
// Who: a team of at least N lanes factors; any thread then uses L.
//
// Vectors are padded with zeros. Nothing is scaled: L's entries are square roots of the matrix's,
// so they neither overflow nor vanish. Testing for n in each column also cuts the unrolled code
// into pieces that compile quickly.
#pragma once
#include "_backends/gpu/core/team.cuh"

// L's packed columns, then the reciprocals of its diagonal. All lanes read the same entry at once.
template <class T, int N>
struct Factor {
  static constexpr int kScalars = (N * (N + 3) / 2 + 3) / 4 * 4;  // whole 16-byte lines
  T* data;
  int n;

  XL_INLINE T& operator()(int i, int k) const { return data[k * (2 * N - 1 - k) / 2 + i]; }
  XL_INLINE T& inverse_diagonal(int k) const { return data[N * (N + 1) / 2 + k]; }

  // In:  member i holds row i of the matrix, of which the entries up to the diagonal count.
  // Out: whether the matrix is positive definite. If not, L is NaN from the failed column on.
  // Who: a team of at least N lanes. It has synchronised when this returns.
  template <class Team>
  XL_INLINE bool compute(const Team& team, T (&row)[N]) const {
    using R = RealOf<T>;
    bool definite = true;
#pragma unroll
    for (int k = 0; k < N; ++k) {
      if (k >= n) continue;
      const R pivot = team.broadcast(real(row[k]), k);
      definite &= pivot > 0 && is_finite(pivot);
      // Correctly rounded, so that a pivot which is zero in LAPACK's arithmetic is zero here.
      const R root = definite ? square_root(pivot) : not_a_number<R>(), inverse = 1 / root;
      const T entry = row[k] * inverse;
      if (team.rank > k && team.rank < N) (*this)(team.rank, k) = entry;
      if (team.rank == k) (*this)(k, k) = root, inverse_diagonal(k) = inverse;
      team.sync();
#pragma unroll
      for (int j = k + 1; j < N; ++j) row[j] = multiply_add(-entry, conj((*this)(j, k)), row[j]);
    }
    return definite;
  }

  // x <- x inv(L)^H
  XL_INLINE void solve_row(T (&x)[N]) const {
#pragma unroll
    for (int k = 0; k < N; ++k) {
      if (k >= n) continue;
      x[k] *= real(inverse_diagonal(k));
#pragma unroll
      for (int j = k + 1; j < N; ++j) x[j] = multiply_add(-x[k], conj((*this)(j, k)), x[j]);
    }
  }

  // x <- x L
  XL_INLINE void multiply_row(T (&x)[N]) const {
#pragma unroll
    for (int k = 0; k < N; ++k) {
      if (k >= n) continue;
      x[k] *= real((*this)(k, k));
#pragma unroll
      for (int j = k + 1; j < N; ++j) x[k] = multiply_add(x[j], (*this)(j, k), x[k]);
    }
  }

  // x <- inv(L)^H x
  XL_INLINE void solve_column(T (&x)[N]) const {
#pragma unroll
    for (int k = N - 1; k >= 0; --k) {
      if (k >= n) continue;
#pragma unroll
      for (int j = N - 1; j > k; --j) x[k] = multiply_add(-conj((*this)(j, k)), x[j], x[k]);
      x[k] *= real(inverse_diagonal(k));
    }
  }

  // x <- L x
  XL_INLINE void multiply_column(T (&x)[N]) const {
#pragma unroll
    for (int k = N - 1; k >= 0; --k) {
      if (k >= n) continue;
#pragma unroll
      for (int j = k + 1; j < N; ++j) x[j] = multiply_add((*this)(j, k), x[k], x[j]);
      x[k] *= real((*this)(k, k));
    }
  }
};
