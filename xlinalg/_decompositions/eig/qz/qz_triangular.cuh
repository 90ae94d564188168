// Makes t triangular by reflectors, as in LAPACK's xGEQR2, and applies them to h and Q^H.
//
// The two steps are apart, so that a b which serves a whole stack is factored once.
// The whole team calls, and kGroup adjacent lanes share a column. All must be synced on entry, and
// is synced on exit.
#pragma once
#include "_decompositions/eig/qz/qz_pencil.cuh"
#include "_stages/hessenberg/hessenberg.cuh"

// Multiplies these columns of m, from row k on, by the adjoint of reflector k. Does not sync.
template <int kGroup, class Team>
XL_INLINE void reflect_columns_of(const Team& team, const Pencil& p, int k, Scalar tau,
                                  Matrix<Scalar> m, Span columns) {
  const Lanes<kGroup> group;
  const auto v = [&](int i) { return i == k ? Scalar(1) : p.t(i, k); };
#pragma unroll 1
  for (int j = columns.first + team.rank / kGroup; j <= columns.last; j += team.size / kGroup) {
    Scalar product = Scalar(0);
    XL_SHARE_OUT_UNROLLED(4, i, group, k, p.core.last + 1)
      product = multiply_add(conj(v(i)), m(i, j), product);
    product = group.sum(product) * -conj(tau);
    XL_SHARE_OUT_UNROLLED(2, i, group, k, p.core.last + 1)
      m(i, j) = multiply_add(product, v(i), m(i, j));
  }
}

// Out: in these columns of t, R and below it the reflectors' vectors; and their `taus`.
template <int kGroup, class Team>
XL_INLINE void factor_triangular(const Team& team, const Pencil& p, Span columns, Scalar* taus) {
  for (int k = columns.first; k <= smaller(columns.last, p.core.last - 1); ++k) {
    const auto reflector = reflector_in_place(team, p.t.from(k, k), p.core.last - k + 1);
    if (team.rank == 0) taus[k] = reflector.tau, p.t(k, k) = reflector.beta;
    if (!is_zero(reflector.tau))
      reflect_columns_of<kGroup>(team, p, k, reflector.tau, p.t, {k + 1, columns.last});
    team.sync();
  }
}

// In: what `factor_triangular` gives for all columns. Out: t has zeros in the reflectors' place.
template <class Team>
XL_INLINE void apply_factor(const Team& team, const Pencil& p, const Scalar* taus) {
  // A column stays with its thread.
  for (int k = p.core.first; k < p.core.last; ++k) {
    const Scalar tau = taus[k];
    if (is_zero(tau)) continue;
    reflect_columns_of<1>(team, p, k, tau, p.h, {p.core.first, p.reach(p.core).last});
    if (p.has_left) reflect_columns_of<1>(team, p, k, tau, p.qh, p.core);
  }
  team.sync();
  clear_below_diagonal(team, p);
}
