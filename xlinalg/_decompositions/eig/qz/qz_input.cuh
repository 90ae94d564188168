// Permutes a pencil so that it shows the eigenvalues that need no arithmetic, as LAPACK's xGGBAL
// does, and scales it by powers of two.
//
// In:  the row-major a and b, which are only read.
// Out: h and t, identities in the bases, the core, and the eigenvalues outside the core, unscaled.
//
// The core has scales of its own, so that it does not pass for rounding error beside the rest.
// That is sound because no later transformation mixes its entries with others.
// The whole team calls each function. All that one writes is synced on exit.
#pragma once
#include "_decompositions/eig/qz/qz_pencil.cuh"

struct Input {
  Matrix<const Scalar> a, b;
  int *rows, *columns;  // where each row and column of the permuted pencil comes from

  XL_INLINE Scalar of_a(int i, int j) const { return a(rows[i], columns[j]); }
  XL_INLINE Scalar of_b(int i, int j) const { return b(rows[i], columns[j]); }
  XL_INLINE Input transposed() const { return {a.transposed(), b.transposed(), columns, rows}; }
};

// The powers of two by which a and b were multiplied.
struct Exponents {
  int a, b;
};
struct Scaling {
  Exponents whole, core;
};

// The one column of the span in which row i is not zero: `if_none` if there is none, or -1.
XL_INLINE int only_column(const Input& input, int i, Span span, int if_none) {
  int found = -1;
#pragma unroll 1
  for (int j = span.first; j <= span.last; ++j) {
    if (is_zero(input.of_a(i, j)) && is_zero(input.of_b(i, j))) continue;
    if (found >= 0) return -1;
    found = j;
  }
  return found < 0 ? if_none : found;
}

// Chooses the permutations, and returns the core.
template <class Team>
XL_INLINE Span isolate_in_pencil(const Team& team, const Input& input, int n) {
  XL_SHARE_OUT(i, team, 0, n) input.rows[i] = input.columns[i] = i;
  team.sync();
  Span span{0, n - 1};
  bool by_rows = true;
  while (span.first < span.last) {
    const Input view = by_rows ? input : input.transposed();
    const int to = by_rows ? span.last : span.first;
    int found = -1;  // Row and column in one number, which n keeps under 2^31.
#pragma unroll 1
    for (int i = span.last - team.rank; i >= span.first && found < 0; i -= team.size)
      if (const int j = only_column(view, i, span, to); j >= 0) found = i * n + j;
    found = team.max(found);
    if (found < 0) {
      if (!by_rows) break;
      by_rows = false;
      continue;
    }
    team.sync();
    if (team.rank == 0) {
      exchange(view.rows[found / n], view.rows[to]);
      exchange(view.columns[found % n], view.columns[to]);
    }
    team.sync();
    if (by_rows) --span.last;
    else ++span.first;
  }
  return span;
}

// Chooses the scales. Returns whether the input is finite.
template <class Team>
XL_INLINE bool survey_pencil(const Team& team, const Input& input, const Pencil& p,
                             Scaling& scaling) {
  Real whole_a = 0, whole_b = 0, core_a = 0, core_b = 0;
  bool finite = true;
  XL_SHARE_OUT(j, team, 0, p.n) {
#pragma unroll 2
    for (int i = 0; i < p.n; ++i) {
      const Scalar a = input.of_a(i, j), b = input.of_b(i, j);
      finite &= is_finite(a) & is_finite(b);
      whole_a = larger(whole_a, max_part(a)), whole_b = larger(whole_b, max_part(b));
      if (p.is_in_core(i) && p.is_in_core(j))
        core_a = larger(core_a, max_part(a)), core_b = larger(core_b, max_part(b));
    }
  }
  scaling.whole = {scaling_exponent(team.max(whole_a)), scaling_exponent(team.max(whole_b))};
  scaling.core = {scaling_exponent(team.max(core_a)), scaling_exponent(team.max(core_b))};
  return !team.any(!finite);
}

template <class Team>
XL_INLINE void load_pencil(const Team& team, const Input& input, const Pencil& p, Scaling scaling) {
  XL_SHARE_OUT(j, team, 0, p.n) {
#pragma unroll 2
    for (int i = 0; i < p.n; ++i) {
      const Exponents e = p.is_in_core(i) && p.is_in_core(j) ? scaling.core : scaling.whole;
      const Scalar a = input.of_a(i, j), b = input.of_b(i, j);
      p.h(i, j) = a * power_of_two<Real>(e.a);
      p.t(i, j) = b * power_of_two<Real>(e.b);
      if (p.has_left) p.qh(i, j) = Scalar(i == j);
      if (p.has_right) p.z(j, i) = Scalar(i == j);
    }
    if (!p.is_in_core(j)) record_eigenvalue(p, j, input.of_a(j, j), input.of_b(j, j));
  }
  team.sync();
}

// Gives the core the scales of the rest, as back-substitution needs.
template <class Team>
XL_INLINE void unify_scales(const Team& team, const Pencil& p, Scaling scaling) {
  const Exponents change{scaling.whole.a - scaling.core.a, scaling.whole.b - scaling.core.b};
  if (change.a == 0 && change.b == 0) return;
  XL_SHARE_OUT(i, team, p.core.first, p.core.last + 1) {
#pragma unroll 1
    for (int j = p.core.first; j <= p.core.last; ++j) {
      p.h(i, j) = times_power_of_two(p.h(i, j), change.a);
      p.t(i, j) = times_power_of_two(p.t(i, j), change.b);
    }
  }
  team.sync();
}
