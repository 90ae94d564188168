// Balancing, as in LAPACK's xGEBAL: a permutation that isolates eigenvalues, then a diagonal
// similarity by powers of two that evens out the norms of rows and columns.
//
// In:  a matrix whose largest entry lies near 2^kBalancingExponent.
// Out: the balanced matrix in its place, where each row came from, and the exponent that scaled it.
//
// The whole team calls. The matrix must be synced on entry, and is synced on exit.
#pragma once
#include "_backends/gpu/core/matrix.cuh"
#include "_backends/gpu/core/team.cuh"

// Rows and columns first..last, inclusive.
struct Span {
  int first, last;
};

// Where the largest entry should lie before balancing: squares then have the most room below.
template <class R>
constexpr int kBalancingExponent = Limits<R>::max_exponent / 2 - 10;
// No scale factor passes 2^±this, so the squares of a rescaled eigenvector stay in range.
template <class R>
constexpr int kMostScaling = Limits<R>::max_exponent / 2 - 15;

// The last row of the span that has only zeros beside its diagonal entry, or -1.
template <class Team, class T>
XL_INLINE int find_isolated_row(const Team& team, Matrix<T> a, Span span) {
  int found = -1;
  XL_SHARE_OUT(i, team, span.first, span.last + 1) {
    int j = span.first;
    while (j <= span.last && (j == i || is_zero(a(i, j)))) ++j;
    if (j > span.last) found = i;
  }
  return team.max(found);
}

// Permutes `a` so that it is upper triangular outside the returned span.
// Out: origin[i], the index that row and column i had before.
template <class Team, class T>
XL_INLINE Span isolate_eigenvalues(const Team& team, Matrix<T> a, int n, int* origin) {
  XL_SHARE_OUT(i, team, 0, n) origin[i] = i;
  Span span{0, n - 1};
  bool by_rows = true;
  while (span.first < span.last) {
    const int from = find_isolated_row(team, by_rows ? a : a.transposed(), span);
    if (from < 0) {
      if (!by_rows) break;
      by_rows = false;
      continue;
    }
    const int to = by_rows ? span.last-- : span.first++;
    if (from == to) continue;
    team.sync();
    XL_SHARE_OUT(j, team, 0, n) exchange(a(from, j), a(to, j));
    if (team.rank == 0) exchange(origin[from], origin[to]);
    team.sync();
    XL_SHARE_OUT(i, team, 0, n) exchange(a(i, from), a(i, to));
    team.sync();
  }
  team.sync();
  return span;
}

// Zeroes what joins the isolated eigenvalues to the rest, on which no eigenvalue depends.
// Balancing can make those entries huge, and beside them the span would pass for rounding error.
template <class Team, class T>
XL_INLINE void drop_isolated_couplings(const Team& team, Matrix<T> a, int n, Span span) {
  if (span.last - span.first == n - 1) return;
  XL_SHARE_OUT(j, team, 0, n)
#pragma unroll 1
    for (int i = 0; i < (j > span.last ? j : smaller(j, span.first)); ++i) a(i, j) = T(0);
  team.sync();
}

// The k for which column * 2^k and row * 2^-k are closest, or 0 if that gains too little.
// In: the squared norms, and the exponent already applied to this index.
template <class R>
XL_INLINE int balancing_step(R column_squares, R row_squares, int applied) {
  if (column_squares == 0 || row_squares == 0) return 0;
  if (4 * column_squares >= row_squares && column_squares < 4 * row_squares) return 0;
  R column = square_root(column_squares), row = square_root(row_squares);
  const R before = column + row;
  int step = 0;
  for (; 2 * column < row && applied + step < kMostScaling<R>; ++step) column *= 2, row *= R(0.5);
  for (; column >= 2 * row && applied + step > -kMostScaling<R>; --step) column *= R(0.5), row *= 2;
  return column + row < R(0.95) * before ? step : 0;
}

// Replaces `a` by D^-1 a D, where D = diag(2^exponents) is one outside the span.
// In: exponents, all zero. Returns log2 of D's condition number.
template <class Team, class T>
XL_INLINE int equalize_norms(const Team& team, Matrix<T> a, int n, Span span, int* exponents) {
  using R = RealOf<T>;
  constexpr int kMostPasses = 200;
  bool changed = true;
  for (int pass = 0; changed && pass < kMostPasses; ++pass) {
    changed = false;
    for (int k = span.first; k <= span.last; ++k) {
      R column = 0, row = 0;
      XL_SHARE_OUT(i, team, span.first, span.last + 1)
        column += abs2(a(i, k)), row += abs2(a(k, i));
      const int step = balancing_step(team.sum(column), team.sum(row), exponents[k]);
      if (step == 0) continue;
      changed = true;
      team.sync();
      XL_SHARE_OUT(i, team, 0, n) {
        if (i == k) exponents[k] += step;
        else a(i, k) *= power_of_two<R>(step), a(k, i) *= power_of_two<R>(-step);
      }
      team.sync();
    }
  }
  int highest = -kMostScaling<R>, deepest = -kMostScaling<R>;
  XL_SHARE_OUT(i, team, 0, n) {
    highest = larger(highest, exponents[i]);
    deepest = larger(deepest, -exponents[i]);
  }
  team.sync();
  return team.max(highest) + team.max(deepest);
}
