// Eigenvectors in lanes, by back-substitution in a complex Schur form, as in LAPACK's xTREVC.
//
// In:  the entries above the diagonal of t, which is scaled to a norm near one; its eigenvalues;
// and the columns of its basis as the rows of z.
// Out: one vector in that basis, whose largest entry is far from overflow and underflow.
#pragma once
#include "_backends/cpu/simd/matrix.hpp"

// A left vector is the conjugate of a right one of t mirrored in its antidiagonal.
XL_INLINE void find_vector(Matrix<Complex> t, Matrix<Complex> z, const Complex* eigenvalues, int n,
                           int k, bool is_left, Complex* vector) {
  constexpr double kMostGrowth = 0x1p100;
  const int step = is_left ? 1 : -1, end = is_left ? n : -1;
  const std::ptrdiff_t along = is_left ? t.stride : 1, across = is_left ? 1 : t.stride;
  // A pivot under this is replaced by it, which perturbs the matrix no more than rounding did.
  const Real floor = larger(kEps * abs1(eigenvalues[k]), splat(kTiny));
  Complex x[kLargestOrder];
  x[k] = splat(1);
  for (int j = k + step; j != end; j += step) {
    const Complex gap = eigenvalues[k] - eigenvalues[j];
    const Complex inverse = reciprocal(select(less(abs1(gap), floor), floor, gap));
    Complex sum{};
    for (int i = k; i != j; i += step)
      sum = multiply_add(t.entries[j * across + i * along], x[i], sum);
    x[j] = sum * inverse;
    if (const Mask is_large = greater(abs1(x[j]), kMostGrowth); any(is_large)) {
      const Real shrink = select(is_large, scale_to_one(abs1(x[j])), splat(1));
      for (int i = k; i != j + step; i += step) x[i] = x[i] * shrink;
    }
  }
  for (int i = 0; i < n; ++i) vector[i] = x[k].re * z(k, i);
  for (int j = k + step; j != end; j += step)
    add_multiple(vector, is_left ? conj(x[j]) : x[j], z.row(j), 0, n);
}

// Gives a vector unit norm, and makes its largest entry real and positive.
// Where `is_real`, it is a multiple of a real vector but for rounding, and becomes real.
XL_INLINE void normalize(Complex* x, int n, Mask is_real) {
  Real peak{};
  for (int i = 0; i < n; ++i) peak = larger(peak, max_part(x[i]));
  const Real scale = scale_to_one(peak);
  Real largest_square{}, where{}, squares{};
  Complex largest{};
  for (int i = 0; i < n; ++i) {
    x[i] = x[i] * scale;
    const Mask is_larger = greater(abs2(x[i]), largest_square);
    largest_square = larger(largest_square, abs2(x[i]));
    largest = select(is_larger, x[i], largest), where = select(is_larger, splat(i), where);
  }
  for (int i = 0; i < n; ++i) {
    x[i] = x[i] * conj(largest);
    x[i].im = only(~(is_real | equal(where, 1.0 * i)), x[i].im);
    squares += abs2(x[i]);
  }
  const Real inverse_norm = 1 / square_root(squares);
  for (int i = 0; i < n; ++i) x[i] = x[i] * inverse_norm;
}

// The 1-norm of a x - eigenvalue x, or for a left vector of x^H a - eigenvalue x^H, or a bit more.
template <class T>
XL_INLINE Real residual(Matrix<T> a, int n, Complex eigenvalue, const Complex* x, bool is_left) {
  Real norm{};
  for (int i = 0; i < n; ++i) {
    Complex sum = -(is_left ? conj(eigenvalue) : eigenvalue) * x[i];
    if (is_left)
      for (int j = 0; j < n; ++j) sum = multiply_add(conj(a(j, i)), x[j], sum);
    else
      for (int j = 0; j < n; ++j) sum = multiply_add(a(i, j), x[j], sum);
    norm += abs1(sum);
  }
  return norm;
}
