// Householder QR with column pivoting, and products with its Q.
//
// Matrices have contiguous columns. A team is cut into groups of lanes, and a group takes a column
// at a time. Lane r of a group only ever touches the rows r, r + size, ..., so it needs no sync.
#pragma once
#include "_backends/gpu/core/householder.cuh"
#include "_backends/gpu/core/matrix.cuh"
#include "_backends/gpu/core/team.cuh"

// Columns stay where they are, and step j names the one that came j-th.
template <class T>
struct QrStep {
  T tau;
  RealOf<T> size;  // R's diagonal entry; until then, the squares of what is left of the column
  int column;
};

// Deals the indices first <= i < end out to the team's groups.
#define XL_SHARE_AMONG_GROUPS(i, team, group, first, end)                           \
  _Pragma("unroll 1") for (int i = (first) + (team).rank / (group).size; i < (end); \
                           i += (team).size / (group).size)
// This lane's rows among first <= i < end.
#define XL_OWN_ROWS(i, group, first, end)                                                     \
  _Pragma("unroll 2") for (int i = (first) + (((group).rank - (first)) & ((group).size - 1)); \
                           i < (end); i += (group).size)

template <class Group, class T>
XL_INLINE RealOf<T> column_squares(const Group& group, const T* x, int first, int rows) {
  RealOf<T> squares = 0;
  XL_OWN_ROWS(i, group, first, rows) squares += abs2(x[i]);
  return group.sum(squares);
}

// x -= tau v v^H x, from row `first` on. Returns this lane's share of the squares below that row.
template <class Group, class T>
XL_INLINE RealOf<T> reflect(const Group& group, const T* v, T tau, T* x, int first, int rows) {
  T overlap = T(0);
  XL_OWN_ROWS(i, group, first, rows) overlap = multiply_add(conj(v[i]), x[i], overlap);
  const T weight = -tau * group.sum(overlap);
  RealOf<T> squares = 0;
  XL_OWN_ROWS(i, group, first, rows) {
    x[i] = multiply_add(weight, v[i], x[i]);
    if (i > first) squares += abs2(x[i]);
  }
  return squares;
}

// Step j, by one group: chooses the longest column, and turns it into its reflector.
template <class Group, class T>
XL_INLINE void choose_pivot(const Group& group, Matrix<T> a, int rows, int k, QrStep<T>* steps,
                            int j) {
  RealOf<T> longest = -1;
  int chosen = j;
  XL_SHARE_OUT(c, group, j, k)
    if (steps[c].size > longest) longest = steps[c].size, chosen = c;
  const bool is_longest = longest == group.max(longest);
  chosen = -group.max(is_longest ? -chosen : 1 - k);
  const int column = steps[chosen].column;
  T* const v = &a(0, column);
  const Reflector<T> reflector = make_reflector(v[j], column_squares(group, v, j + 1, rows));
  group.sync();
  XL_OWN_ROWS(i, group, j, rows) v[i] = i == j ? T(1) : v[i] * reflector.tail_scale;
  if (group.rank == 0) steps[chosen] = steps[j], steps[j] = {reflector.tau, reflector.beta, column};
}

// In:  `a`, rows x k with rows >= k, whose squares do not overflow. It must be synced.
// Out: column steps[j].column holds R's column j above row j, and reflector j from there on. The
//      sizes of R's diagonal descend, but for rounding. Everything is synced.
// Who: the whole team.
template <class Team, class Group, class T>
XL_INLINE void pivoted_qr(const Team& team, const Group& group, Matrix<T> a, int rows, int k,
                          QrStep<T>* steps) {
  XL_SHARE_AMONG_GROUPS(c, team, group, 0, k) {
    const RealOf<T> squares = column_squares(group, &a(0, c), 0, rows);
    if (group.rank == 0) steps[c] = {T(0), squares, c};
  }
  team.sync();
#pragma unroll 1
  for (int j = 0; j < k; ++j) {
    if (team.rank < group.size) choose_pivot(group, a, rows, k, steps, j);
    team.sync();
    XL_SHARE_AMONG_GROUPS(c, team, group, j + 1, k) {
      const T* const v = &a(0, steps[j].column);
      const RealOf<T> squares =
          group.sum(reflect(group, v, conj(steps[j].tau), &a(0, steps[c].column), j, rows));
      if (group.rank == 0) steps[c].size = squares;
    }
    team.sync();
  }
}

// x <- Q x, by one group, for an x that is zero from row `count` on or with count = k.
template <class Group, class T>
XL_INLINE void multiply_by_q(const Group& group, Matrix<T> a, int rows, const QrStep<T>* steps,
                             int count, T* x) {
#pragma unroll 1
  for (int j = count - 1; j >= 0; --j)
    reflect(group, &a(0, steps[j].column), steps[j].tau, x, j, rows);
}
