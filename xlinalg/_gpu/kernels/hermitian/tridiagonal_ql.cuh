// The implicit QL algorithm for a real symmetric tridiagonal of order n <= 32, as in LAPACK's xSTEQR.
//
// The recurrence is serial, so each thread runs it on a copy of its own and rotates a few rows of
// the eigenvector matrix in registers. Threads that share a matrix get the same bits without
// exchanging any, and a warp works on several matrices at once.
#pragma once
#include "core/givens.cuh"
#include "core/matrix.cuh"

// One thread's tridiagonal, scaled to a norm near one; e(i) joins rows i and i + 1.
template <class R>
struct Tridiagonal {
  Matrix<R> storage;  // two rows
  int n;

  XL_INLINE R& d(int i) const { return storage(0, i); }
  XL_INLINE R& e(int i) const { return storage(1, i); }

  // Where d(j) comes in ascending order.
  XL_INLINE int place_of(int j) const {
    const R value = d(j);
    int place = 0;
    for (int i = 0; i < j; ++i) place += d(i) <= value;
    for (int i = j + 1; i < n; ++i) place += d(i) < value;
    return place;
  }
};

// Leaves the eigenvalues in d, in no order, and calls rotate(i, rotation) for columns i + 1 and i
// of the eigenvector matrix. The sweep is unrolled, so i is a constant that can index registers.
// Returns whether the iteration converged.
template <int Capacity, class R, class Rotate>
XL_INLINE bool tridiagonal_ql(Tridiagonal<R> t, Rotate rotate) {
  static_assert(Capacity <= 32, "a bit stands for each entry of e");
  // With every e above this, no square in the recurrence underflows.
  constexpr R kNegligible = Limits<R>::eps / 4;
  unsigned coupled = 0;  // bit i: e(i) is not negligible
  for (int i = 0; i < t.n - 1; ++i) coupled |= unsigned(abs1(t.e(i)) > kNegligible) << i;

  for (int sweep = 0; coupled && sweep < 30 * t.n; ++sweep) {
    // The sweep covers the lowest run of set bits.
    const int first = __ffs(coupled) - 1;
    const unsigned run = coupled & ~(coupled + (1u << first));
    const int last = first + __popc(run);

    const R half_gap = R(0.5) * (t.d(first + 1) - t.d(first)), coupling = abs2(t.e(first));
    const R squares = multiply_add(half_gap, half_gap, coupling);
    const R radius = with_sign_of(squares * inverse_sqrt(squares), half_gap);
    R g = t.d(last) - t.d(first) + coupling * reciprocal(half_gap + radius);  // Wilkinson's shift
    R c = 1, s = 1, carried = t.d(last);
#pragma unroll
    for (int i = Capacity - 2; i >= 0; --i) {
      if (!(run >> i & 1)) continue;
      const R d = t.d(i), bulge = s * t.e(i), b = c * t.e(i);
      const R norm_squared = multiply_add(g, g, bulge * bulge);
      const R inverse_norm = inverse_sqrt(norm_squared);
      const R norm = norm_squared * inverse_norm;
      t.e(i + 1) = norm;  // e(last) gets a value that nothing reads
      if (norm <= kNegligible) coupled &= ~(2u << i);
      s = bulge * inverse_norm;
      c = g * inverse_norm;
      const R r = multiply_add(d - carried, s, c * (b + b));
      t.d(i + 1) = multiply_add(s, r, carried);
      carried = multiply_add(-s, r, d);
      g = multiply_add(c, r, -b);
      rotate(i, Rotation<R>{c, s});
    }
    t.d(first) = carried;
    t.e(first) = g;
    if (abs1(g) <= kNegligible) coupled &= ~(1u << first);
  }
  return !coupled;
}
