// The implicit QL algorithm for real symmetric tridiagonals in lanes, as in LAPACK's xSTEQR.
//
// In:  d and e, scaled to a norm near one; e[i] joins rows i and i + 1.
// Out: the eigenvalues in d, in no order, and with kVectors their vectors as the rows of z.
//
// Each lane shifts towards its own first unfinished row, so none waits for the others' eigenvalues.
#pragma once
#include <algorithm>
#include <optional>

#include "_decompositions/eigh/pending_sweeps.hpp"

// A graded matrix keeps its small eigenvalues only if the sweeps start at its large end.
template <bool kVectors>
XL_INLINE void turn_large_end_down(Real* d, Real* e, int n, Matrix<Real> z) {
  const Mask turns = less(abs1(d[n - 1]), abs1(d[0]));
  const auto reverse = [&](Real* x, int length) {
    for (int i = 0, j = length - 1; i < j; ++i, --j) swap_where(turns, x[i], x[j]);
  };
  reverse(d, n);
  reverse(e, n - 1);
  if constexpr (kVectors) {
    set_identity(z, n, n);
    for (int i = 0; i < n; ++i)
      if (2 * i != n - 1) z(i, i) = only(~turns, splat(1)), z(i, n - 1 - i) = only(turns, splat(1));
  }
}

// Wilkinson's shift. Its two parts stay apart, since inside a cluster their sum would round to one.
struct QlShift {
  Real origin, offset;

  XL_INLINE QlShift(Real top, Real next, Real coupling) : origin(top) {
    const Real half_gap = 0.5 * (next - top), square = abs2(coupling);
    const Real radius = square_root(multiply_add(half_gap, half_gap, square));
    offset = -square / (half_gap + negated_where(less(half_gap, 0), radius));
  }
  XL_INLINE Real distance_to(Real d) const { return (d - origin) - offset; }
};

// Sweeps from the last row up to row `top`, and calls rotated(i, rotation) for rows i + 1 and i.
// Where a lane's matrix splits, its sweep starts anew.
template <class Rotated>
XL_INLINE void ql_sweep(Real* d, Real* e, int n, int top, QlShift shift, Rotated rotated) {
  const Real one = splat(1);
  Real carried = d[n - 1], g = shift.distance_to(carried), c = one, s = one;
  Mask coupled_below{};
  for (int i = n - 2; i >= top; --i) {
    const Mask coupled = ~equal(e[i], 0);
    const Real bulge = s * e[i], b = c * e[i];
    const Real squares = multiply_add(g, g, bulge * bulge), norm = square_root(squares);
    const Mask turns = coupled & greater(squares, kTiny * kTiny);
    const Rotation<Real> rotation{select(turns, g / norm, one), only(turns, bulge / norm)};
    const Real r = multiply_add(rotation.c, b + b, (d[i] - carried) * rotation.s);
    e[i + 1] = only(coupled_below, select(turns, norm, g));
    d[i + 1] = multiply_add(rotation.s, r, carried);
    carried = multiply_add(-rotation.s, r, d[i]);
    g = multiply_add(rotation.c, r, select(coupled, -b, shift.distance_to(d[i])));
    c = rotation.c;
    s = select(coupled, rotation.s, one);
    coupled_below = coupled;
    rotated(i, rotation);
  }
  d[top] = carried;
  e[top] = only(coupled_below, g);
}

// e needs room for n entries. Returns the lanes that converged.
template <bool kVectors>
XL_INLINE Mask tridiagonal_ql(Real* d, Real* e, int n, Real norm_squared, Matrix<Real> z) {
  constexpr double kRoundingSquared = kEps * kEps / 4;
  turn_large_end_down<kVectors>(d, e, n, z);
  // For a small matrix, the rotations fill the time that the recurrence waits.
  const bool delays = kVectors && n > 16;
  std::optional<PendingSweeps> pending;
  if (delays) pending.emplace(z, n);
  for (int sweeps = 0, top = 0;; ++sweeps) {
    // After many sweeps, entries that are small only beside the norm count as zero too.
    const Real floor = kTiny * kTiny + (sweeps > 4 * n ? kRoundingSquared : 0) * norm_squared;
    Real first{}, next{}, coupling = splat(1);
    Mask active{};
    for (int i = n - 2; i >= top; --i) {
      const Mask coupled = greater(abs2(e[i]), kRoundingSquared * abs1(d[i] * d[i + 1]) + floor);
      e[i] = only(coupled, e[i]);
      first = select(coupled, d[i], first);
      next = select(coupled, d[i + 1], next);
      coupling = select(coupled, e[i], coupling);
      active |= coupled;
    }
    if (!any(active) || sweeps == 30 * n) {
      if (delays) pending->apply();
      return ~active;
    }
    while (!any(~equal(e[top], 0))) ++top;
    ql_sweep(d, e, n, top, QlShift(first, next, coupling), [&](int i, Rotation<Real> rotation) {
      if (delays) pending->keep(i, rotation);
      else if (kVectors) rotation.apply(z.row(i + 1), z.row(i), 0, n);
    });
    if (delays) pending->end_sweep(top);
  }
}

// Takes out what the rotations' rounding has added up to, by a pass of Gram and Schmidt.
XL_INLINE void restore_orthogonality(Matrix<Real> z, int n) {
  // Several rows at once, so that the earlier ones are fetched less often.
  constexpr int kRows = 8;
  const OwnedMatrix<Real> changes(kRows, n);
  for (int top = 0; top < n; top += kRows) {
    const int end = std::min(top + kRows, n);
    for (int k = top; k < end; ++k) std::fill_n(changes.row(k - top), n, Real{});
    for (int j = 0; j < end; ++j)
      for_inner_products(z.row(j), z, std::max(top, j), end, 0, n, [&](int k, Real overlap) {
        add_multiple(changes.row(k - top), j < k ? overlap : 0.5 * (overlap - 1), z.row(j), 0, n);
      });
    // Summed apart, so that each entry is rounded once.
    for (int k = top; k < end; ++k) add_multiple(z.row(k), splat(-1), changes.row(k - top), 0, n);
  }
}
