// The square root and the logarithm of complex upper triangular matrices in lanes.
// Their entries are not far over one, and no eigenvalue is a rounding error beside them.
#pragma once
#include "_backends/cpu/simd/matrix.hpp"

// The principal root, but the upper one where x counts as negative.
XL_INLINE Complex principal_root(Complex x, Mask is_negative = Mask{}) {
  return negated_where(less(x.re, 0) & less(x.im, 0) & ~is_negative, square_root(x));
}

// In place and in the chosen lanes, from the last row up (Bjorck and Hammarling, 1983). The root's
// diagonal is given, and that of u is neither read nor written.
inline void take_root(Mask chosen, Matrix<Complex> u, const Complex* diagonal, int n) {
  for (int i = n - 2; i >= 0; --i)
    for (int j = i + 1; j < n; ++j) {
      const Complex entry = u(i, j) * reciprocal(diagonal[i] + diagonal[j]);
      u(i, j) = select(chosen, entry, u(i, j));
      add_multiple(u.row(i), only(chosen, -entry), u.row(j), j + 1, n);
    }
}

// Gauss's rule for log(1 + x), the integral of x / (1 + s x) over (0, 1), is Pade's approximant.
// Up to the norm kPadeReach its error is a rounding error (Higham, 2001).
constexpr double kPadeReach = 0.264;
constexpr struct {
  double place, weight;
} kGaussNodes[] = {
    {0.025446043828620738, 0.064742483084434847}, {0.12923440720030278, 0.13985269574463833},
    {0.29707742431130142, 0.19091502525255947},   {0.5, 0.20897959183673469},
    {0.70292257568869858, 0.19091502525255947},   {0.87076559279969722, 0.13985269574463833},
    {0.97455395617137926, 0.064742483084434847}};

// By inverse scaling and squaring (Al-Mohy and Higham, 2012). Overwrites t, and fills `result`
// above the diagonal. Returns those of the chosen lanes whose roots came near the identity.
inline Mask take_logarithm(Mask chosen, Matrix<Complex> t, const Complex* eigenvalues,
                           const Mask* is_negative, int n, Matrix<Complex> result) {
  constexpr int kMostRoots = 64;
  // The diagonal of R = T^(1 / growth) - I, which a subtraction would ruin.
  Complex roots[kLargestOrder], offsets[kLargestOrder];
  for (int k = 0; k < n; ++k) roots[k] = eigenvalues[k], offsets[k] = roots[k] - splat(1);
  Real growth = splat(1);
  Mask pending = chosen;
  for (int count = 0;; ++count) {
    Mask is_near = ~Mask{};
    for (int i = 0; i < n; ++i) {
      Real sum = size_of(offsets[i]);
      for (int j = i + 1; j < n; ++j) sum += abs1(t(i, j));
      is_near &= at_most(sum, kPadeReach);
    }
    pending &= ~is_near;
    if (!any(pending) || count == kMostRoots) break;
    growth += only(pending, growth);
    for (int k = 0; k < n; ++k) {
      roots[k] = principal_root(roots[k], count ? Mask{} : is_negative[k]);
      offsets[k] = select(pending, offsets[k] * reciprocal(roots[k] + splat(1)), offsets[k]);
    }
    take_root(pending, t, roots, n);
  }

  for (int i = 0; i < n; ++i)
    for (int j = i; j < n; ++j) result(i, j) = Complex{};
  Complex inverses[kLargestOrder], line[kLargestOrder];
  for (const auto [place, weight] : kGaussNodes) {
    for (int k = 0; k < n; ++k) inverses[k] = reciprocal(splat(place) * offsets[k] + splat(1));
    // Each row of R (I + s R)^-1 follows from that of R.
    for (int i = 0; i + 1 < n; ++i) {
      line[i] = offsets[i];
      for (int j = i + 1; j < n; ++j) line[j] = t(i, j);
      for (int j = i; j < n; ++j) {
        const Complex entry = line[j] * inverses[j];
        result(i, j) = multiply_add(weight * growth, entry, result(i, j));
        add_multiple(line, splat(-place) * entry, t.row(j), j + 1, n);
      }
    }
  }
  return chosen & ~pending;
}
