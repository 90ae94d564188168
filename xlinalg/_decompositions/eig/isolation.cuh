// The permutation of LAPACK's xGEBAL, found from counts of nonzeros, which takes O(n^2) time at
// worst and leaves the matrix where it is.
//
// In:  a matrix, and the count of nonzeros beside the diagonal in each row and column.
// Out: where each row comes from, and the span that is left to solve.
// Who: a block for each matrix.
#pragma once
#include "_stages/balance/balance.cuh"

// The nonzeros beside the diagonal in one row and in its column.
struct Neighbours {
  int in_row, in_column;
};

// In: the counts for every index of `a`, which are used up.
// Out: `origin`, synced, such that a(origin[i], origin[j]) is upper triangular outside the span.
// The whole team calls.
template <class Team, class T>
XL_INLINE Span order_by_isolation(const Team& team, Matrix<const T> a, int n,
                                  Neighbours* neighbours, int* origin) {
  XL_SHARE_OUT(i, team, 0, n) origin[i] = i;
  team.sync();
  Span span{0, n - 1};
  while (span.first < span.last) {
    // Empty rows go first, and last ones before others, so that a triangle keeps its order.
    int best = -1;
    XL_SHARE_OUT(i, team, span.first, span.last + 1) {
      const Neighbours counts = neighbours[origin[i]];
      best = larger(best, counts.in_row == 0 ? n + i : counts.in_column == 0 ? i : -1);
    }
    best = team.max(best);
    if (best < 0) break;
    const int to = best >= n ? span.last-- : span.first++;
    if (team.rank == 0) exchange(origin[best % n], origin[to]);
    team.sync();
    const int gone = origin[to];
    XL_SHARE_OUT(i, team, span.first, span.last + 1) {
      const int k = origin[i];
      neighbours[k].in_row -= !is_zero(a(k, gone));
      neighbours[k].in_column -= !is_zero(a(gone, k));
    }
    team.sync();
  }
  return span;
}
