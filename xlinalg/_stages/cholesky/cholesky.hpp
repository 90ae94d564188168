// Definite pencils in lanes: b = L L^H, and the ways to the standard problem and back.
//
// Type 1 is a v = w b v, and has the standard form L^-1 a L^-H. Types 2 and 3 are a b v = w v and
// b a v = w v, and have L^H a L. Nothing is scaled, so a standard form may overflow.
#pragma once
#include "_backends/cpu/simd/matrix.hpp"

template <class T>
class Cholesky {
 public:
  // Holds b's lower triangle before `factor`, and then L.
  const OwnedMatrix<T> lower;

  Cholesky(int n, int type) : lower(n, n), n(n), type(type) {}

  // Returns the lanes in which b is positive definite.
  Mask factor() {
    Mask is_definite = ~Mask{};
    for (int i = 0; i < n; ++i) {
      T* const row = lower.row(i);
      for (int j = 0; j < i; ++j)
        row[j] = (row[j] - inner_product(lower.row(j), row, 0, j)) * inverse_diagonal[j];
      const Real pivot = real(row[i]) - sum_of_squares(row, 0, i);
      is_definite &= greater(pivot, 0);
      row[i] = square_root(pivot);
      inverse_diagonal[i] = 1 / real(row[i]);
    }
    return is_definite;
  }

  // Takes the lower triangle of a to that of the standard form. The upper one is scratch.
  void reduce(Matrix<T> a) const {
    // With a's columns as rows, these become the columns of M a, and then those of M (M a)^H.
    for (int i = 0; i < n; ++i)
      for (int j = 0; j < i; ++j) a(j, i) = a(i, j), a(i, j) = conj(a(i, j));
    for (int side = 0; side < 2; ++side) {
      for (int i = 0; i < n; ++i) type == 1 ? solve(a.row(i)) : multiply_by_adjoint(a.row(i));
      for (int i = 0; i < n; ++i)
        for (int j = 0; j <= i; ++j) {
          const T below = a(i, j), above = a(j, i);
          a(j, i) = conj(below);
          a(i, j) = side == 0 ? conj(above) : above;
        }
    }
    for (int i = 0; i < n; ++i) a(i, i) = real(a(i, i));
  }

  // Takes an eigenvector of the standard form to the pencil's.
  void restore(T* x) const { type == 3 ? multiply(x) : solve_adjoint(x); }

 private:
  const int n, type;
  Real inverse_diagonal[kLargestOrder];

  XL_INLINE T row_times(int i, const T* x, int end) const {
    T sum{};
    for (int j = 0; j < end; ++j) sum = multiply_add(lower(i, j), x[j], sum);
    return sum;
  }
  XL_INLINE void add_adjoint_column(T* x, T factor, int j) const {
    for (int i = 0; i < j; ++i) x[i] = multiply_add(conj(lower(j, i)), factor, x[i]);
  }

  void solve(T* x) const {
    for (int i = 0; i < n; ++i) x[i] = (x[i] - row_times(i, x, i)) * inverse_diagonal[i];
  }
  void multiply(T* x) const {
    for (int i = n - 1; i >= 0; --i) x[i] = row_times(i, x, i + 1);
  }
  void solve_adjoint(T* x) const {
    for (int j = n - 1; j >= 0; --j) {
      x[j] = x[j] * inverse_diagonal[j];
      add_adjoint_column(x, -x[j], j);
    }
  }
  void multiply_by_adjoint(T* x) const {
    for (int j = 0; j < n; ++j) {
      add_adjoint_column(x, x[j], j);
      x[j] = x[j] * real(lower(j, j));
    }
  }
};
