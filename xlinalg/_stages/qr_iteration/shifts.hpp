// The scalar parts of the QR algorithm in lanes: the deflation test, and shifts.
// The matrix must be scaled to a norm near one.
#pragma once
#include "_backends/cpu/simd/matrix.hpp"

// Where h(k, k - 1) may be set to zero, by the test of Ahues and Tisseur (LAPACK Working Note 122),
// which keeps the small eigenvalues of graded matrices. Whatever is under `floor` may.
template <class T>
XL_INLINE Mask is_negligible(Matrix<T> h, int n, int k, Real floor) {
  const Real below = abs1(h(k, k - 1)), corner = abs1(h(k, k));
  Real nearby = abs1(h(k - 1, k - 1)) + corner;
  if (const Mask is_hollow = equal(nearby, 0); any(is_hollow)) {
    if (k >= 2) nearby += only(is_hollow, abs1(h(k - 1, k - 2)));
    if (k + 1 < n) nearby += only(is_hollow, abs1(h(k + 1, k)));
  }
  const Real coupling = below * abs1(h(k - 1, k));
  const Real separation = corner * abs1(h(k - 1, k - 1) - h(k, k));
  return at_most(below, floor) |
         (at_most(below, kEps * nearby) & at_most(coupling, kEps * separation));
}

// The eigenvalues of the block (a, b; c, d). Those of a real block are real, or a conjugate pair
// with the positive imaginary part first. Unless they are such a pair, `second` is the nearer to d.
// (offset, c) is an eigenvector for `first`.
struct BlockEigenvalues {
  Complex first, second, offset;

  template <class T>
  XL_INLINE BlockEigenvalues(T a, T b, T c, T d) {
    const Real up = scale_to_one(max_part(a - d) + max_part(b) + max_part(c));
    const Real down = inverse_power(up);
    const T half_gap = (a - d) * (0.5 * up), product = (b * up) * (c * up);
    const T discriminant = multiply_add(half_gap, half_gap, product);
    T root;
    if constexpr (kIsComplex<T>) root = square_root(discriminant);
    else root = square_root(abs1(discriminant));
    const T far = half_gap + negated_where(less(real(conj(half_gap) * root), 0), root);
    offset = far * down;
    first = d + far * down;
    second = d - only(greater(max_part(far), kTiny), product * reciprocal(far)) * down;
    if constexpr (!kIsComplex<T>) {
      const Mask is_pair = less(discriminant, 0);
      const Complex pair(0.5 * (a + d), root * down);
      first = select(is_pair, pair, first);
      second = select(is_pair, conj(pair), second);
      offset = select(is_pair, Complex(half_gap * down, pair.im), offset);
    }
  }
};

// Wilkinson's shift, from the block that ends at each lane's row `last`, which is at least 1.
// A real sweep takes its conjugate too.
template <class T>
XL_INLINE Complex trailing_shift(Matrix<T> h, Real last) {
  const Real top = last - 1;
  return BlockEigenvalues(h.at(top, top), h.at(top, last), h.at(last, top), h.at(last, last))
      .second;
}

// A shift that breaks a cycle in which the `usual` one is equally far from two eigenvalues. Where
// those are close, as for weakly coupled oscillators, only a small step tells them apart.
template <class T>
Complex exceptional_shift(Matrix<T> h, Real first, Real last, Complex usual, int attempt) {
  const Real joint = larger(first + 1, last - 1), row = larger(first, joint - 2);
  const Real below = abs1(h.at(joint, joint - 1));
  Real distance = below;
  if (attempt % 3 == 1) {
    usual = h.at(last, last);
    distance += abs1(h.at(last, last - 1));
  } else if (attempt % 3 == 2) {
    const Real above = abs1(h.at(row, joint)) + abs1(h.at(row, last)) +
                       abs1(h.at(joint - 1, joint)) + abs1(h.at(joint - 1, last));
    distance = 0.5 * square_root(below) * square_root(larger(above, below));
  }
  const double along = attempt & 1 ? 0.75 : -0.47, across = attempt & 2 ? -0.88 : 0.66;
  return usual + Complex(along * distance, across * distance);
}
