// The implicit QL algorithm for a real symmetric tridiagonal of order n <= 32, as in LAPACK's
// xSTEQR.
//
// In:  d and e, scaled to a norm near one.
// Out: the eigenvalues in d, in no order, and each rotation through a callback.
//
// The recurrence is serial, so each thread runs it on a copy of its own and rotates a few rows of
// the eigenvector matrix in registers. Threads that share a matrix get the same bits without
// exchanging any, and a warp works on several matrices at once.
#pragma once
#include "_backends/gpu/core/givens.cuh"
#include "_backends/gpu/core/matrix.cuh"

// One thread's tridiagonal, scaled to a norm near one; e(i) joins rows i and i + 1.
template <class R>
struct Tridiagonal {
  Matrix<R> storage;  // two rows
  int n;

  XL_INLINE R& d(int i) const { return storage(0, i); }
  XL_INLINE R& e(int i) const { return storage(1, i); }
};

// Whether e is at least eps / 2, so that no square in the recurrence underflows. Comparing
// exponents spares the floating-point unit, which is what limits double precision.
template <class R>
XL_INLINE bool is_coupling(R e) {
  return exponent_of(e) >= (sizeof(R) == 4 ? -24 : -53);
}

// Wilkinson's shift. Its two parts stay apart, since inside a cluster their sum would round to one.
template <class R>
struct QlShift {
  R origin, offset;
  XL_INLINE R minus(R d) const { return (origin - d) + offset; }
};

// The state of a sweep that has come up to some row.
template <class R>
struct QlSweep {
  QlShift<R> shift;
  R carried, g, c = 1, s = 1;
  bool coupled_below = false;

  // Finishes row i + 1. Where the matrix splits, the rotation is trivial and the sweep starts anew.
  // With no branch here, one step's recurrence overlaps the previous step's rotations.
  XL_INLINE Rotation<R> step(Tridiagonal<R> t, int i) {
    const bool coupled = is_coupling(t.e(i));
    const R d = t.d(i), e = coupled ? t.e(i) : R(0), head = coupled ? g : R(1);
    const R bulge = s * e, b = c * e;
    const R norm_squared = multiply_add(head, head, bulge * bulge);
    const R inverse_norm = inverse_sqrt(norm_squared);
    const Rotation<R> rotation{head * inverse_norm, bulge * inverse_norm};
    const R r = multiply_add(rotation.c, b + b, (d - carried) * rotation.s);
    if (coupled_below) t.e(i + 1) = coupled ? norm_squared * inverse_norm : g;
    t.d(i + 1) = multiply_add(rotation.s, r, carried);
    carried = multiply_add(-rotation.s, r, d);
    g = multiply_add(rotation.c, r, -(coupled ? b : shift.minus(d)));
    c = rotation.c;
    s = coupled ? rotation.s : R(1);
    coupled_below = coupled;
    return rotation;
  }
};

// Leaves the eigenvalues in d, in no order, and calls rotate(i, rotation) for columns i + 1 and i
// of the eigenvector matrix. The sweep is unrolled, so i is a constant that can index registers.
// The storage must hold Capacity columns. Returns whether the iteration converged.
template <int Capacity, class R, class Rotate>
XL_INLINE bool tridiagonal_ql(Tridiagonal<R> t, Rotate rotate) {
  // Steps between two branches. More of them overlap better, but overshoot the first row.
  constexpr int kGroup = Capacity <= 8 ? 2 : 4;
  for (int i = t.n; i < Capacity; ++i) t.d(i) = t.e(i - 1) = 0;

  int first = 0;
  for (int sweeps = 0; sweeps < 30 * t.n; ++sweeps) {
#pragma unroll 1
    while (first < t.n - 1 && !is_coupling(t.e(first))) ++first;
    if (first >= t.n - 1) return true;

    const R half_gap = R(0.5) * (t.d(first + 1) - t.d(first)), coupling = abs2(t.e(first));
    const R squares = multiply_add(half_gap, half_gap, coupling);
    const R radius = with_sign_of(squares * inverse_sqrt(squares), half_gap);
    const QlShift<R> shift{t.d(first), -coupling * reciprocal(half_gap + radius)};
    int row = smaller(Capacity - 1, (t.n + kGroup - 2) / kGroup * kGroup);
    QlSweep<R> sweep{shift, t.d(row), -shift.minus(t.d(row))};
#pragma unroll
    for (int top = (Capacity - 2) / kGroup * kGroup; top >= 0; top -= kGroup) {
      if (top >= t.n - 1) continue;
#pragma unroll
      for (int i = smaller(top + kGroup, Capacity - 1) - 1; i >= top; --i)
        rotate(i, sweep.step(t, i));
      row = top;
      if (top <= first) break;
    }
    t.d(row) = sweep.carried;
    if (sweep.coupled_below) t.e(row) = sweep.g;
  }
  return false;
}
