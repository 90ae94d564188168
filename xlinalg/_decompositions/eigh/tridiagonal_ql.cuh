// The implicit QL algorithm for a real symmetric tridiagonal of order n <= 32, as in LAPACK's
// xSTEQR.
//
// In:  d and e, scaled to a norm near 2^kQlExponent.
// Out: the eigenvalues in d, in no order, and the rotations through a callback.
// Who: one thread.
#pragma once
#include "_backends/gpu/core/givens.cuh"
#include "_backends/gpu/core/matrix.cuh"

// One thread's tridiagonal; e(i) joins rows i and i + 1.
template <class R>
struct Tridiagonal {
  Matrix<R> storage;  // two rows
  int n;

  XL_INLINE R& d(int i) const { return storage(0, i); }
  XL_INLINE R& e(int i) const { return storage(1, i); }
};

constexpr int kDigits = sizeof(Real) == 4 ? 24 : 53;
// Couplings count down to eps^2 of the norm, which is one at this scale. No square in the
// recurrence then underflows or overflows.
constexpr int kQlExponent = 2 * kDigits;

// Comparing exponents spares the floating-point unit, which is what limits double precision.
template <class R>
XL_INLINE bool is_coupling(R e) {
  return exponent_of(e) >= 0;
}

// Whether row i has converged. A graded matrix keeps its small eigenvalues only if that is judged
// `beside_diagonal`, and not beside the norm alone.
template <class R>
XL_INLINE bool is_finished(Tridiagonal<R> t, int i, bool beside_diagonal) {
  const int near = smaller(exponent_of(t.d(i)), exponent_of(t.d(i + 1))) + 4;
  const int size = beside_diagonal ? larger(kDigits, smaller(near, kQlExponent)) : kQlExponent;
  return exponent_of(t.e(i)) < size - kDigits;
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
  // With no branch here, one step's recurrence overlaps the next step's loads. No cosine is
  // negative.
  XL_INLINE Rotation<R> step(Tridiagonal<R> t, int i) {
    const bool coupled = is_coupling(t.e(i));
    const R d = t.d(i), e = coupled ? t.e(i) : R(0), head = coupled ? g : R(1);
    const R bulge = s * e, b = c * e, sign = with_sign_of(R(1), head);
    const R norm_squared = multiply_add(head, head, bulge * bulge);
    const R inverse_norm = inverse_sqrt(norm_squared);
    const Rotation<R> rotation{abs1(head) * inverse_norm, sign * bulge * inverse_norm};
    const R r = multiply_add(rotation.c, b + b, (d - carried) * rotation.s);
    if (coupled_below) t.e(i + 1) = coupled ? sign * norm_squared * inverse_norm : g;
    t.d(i + 1) = multiply_add(rotation.s, r, carried);
    carried = multiply_add(-rotation.s, r, d);
    g = multiply_add(rotation.c, r, -(coupled ? b : shift.minus(d)));
    c = rotation.c;
    s = coupled ? rotation.s : R(1);
    coupled_below = coupled;
    return rotation;
  }
};

constexpr int kGroup = QL_GROUP;  // the steps between two branches

struct QlProgress {
  int sweeps;
  bool converged;
};

// Runs at most `most_sweeps`; a further call goes on from there. After `patient_sweeps` it judges
// by the norm alone. The storage must hold Capacity columns. Each sweep ends near row `first`, and
// calls rotated(sweep, first, top, rotations) for a group at a time, from the last: rotations[k] is
// for columns top + k + 1 and top + k of the vectors.
// Unrolled groups are faster, and rolled ones need fewer registers.
template <int Capacity, bool Unrolled, class R, class Rotated>
XL_INLINE QlProgress tridiagonal_ql(Tridiagonal<R> t, int patient_sweeps, int most_sweeps,
                                    Rotated rotated) {
  for (int i = t.n; i < Capacity; ++i) t.d(i) = t.e(i - 1) = 0;

  for (int sweeps = 0, first = 0;; ++sweeps) {
#pragma unroll 1
    while (first < t.n - 1 && is_finished(t, first, sweeps < patient_sweeps)) t.e(first++) = 0;
    if (first >= t.n - 1 || sweeps == most_sweeps) return {sweeps, first >= t.n - 1};

    const R half_gap = R(0.5) * (t.d(first + 1) - t.d(first)), coupling = abs2(t.e(first));
    const R squares = multiply_add(half_gap, half_gap, coupling);
    const R radius = with_sign_of(squares * inverse_sqrt(squares), half_gap);
    const QlShift<R> shift{t.d(first), -coupling * reciprocal(half_gap + radius)};
    int row = smaller(Capacity - 1, (t.n + kGroup - 2) / kGroup * kGroup);
    QlSweep<R> sweep{shift, t.d(row), -shift.minus(t.d(row))};
#pragma unroll(Unrolled ? Capacity : 1)
    for (int top = (Capacity - 2) / kGroup * kGroup; top >= 0; top -= kGroup) {
      if (top >= t.n - 1) continue;
      Rotation<R> rotations[kGroup];
#pragma unroll
      for (int k = kGroup - 1; k >= 0; --k)
        rotations[k] = top + k < Capacity - 1 ? sweep.step(t, top + k) : Rotation<R>{1, 0};
      rotated(sweeps, first, top, rotations);
      row = top;
      if (top <= first) break;
    }
    t.d(row) = sweep.carried;
    if (sweep.coupled_below) t.e(row) = sweep.g;
  }
}
