// Hestenes' one-sided Jacobi method, in the round-robin order of Brent and Luk (1985).
//
// In:  k contiguous columns of `rows` entries, synced. Their first k rows are a matrix whose norm
//      lies between 2^20 and 2^32, or is zero. Further rows are only rotated along.
// Out: in that matrix, any two columns whose squares exceed `negligible` are orthogonal to a few
//      eps, however their lengths differ. The columns are synced.
// Who: the whole team, with a group of lanes for each pair.
#pragma once
#include "_decompositions/svd/pivoted_qr.cuh"
#include "_stages/jacobi/jacobi_rotation.cuh"

// Returns whether their cosine, in units of eps, had a square above `limit`.
template <class Group, class T>
XL_INLINE bool rotate_pair(const Group& group, T* x, T* y, int k, int rows, RealOf<T> negligible,
                           RealOf<T> limit) {
  using R = RealOf<T>;
  R first = 0, second = 0;
  T overlap = T(0);
  XL_OWN_ROWS(i, group, 0, k) {
    first += abs2(x[i]), second += abs2(y[i]);
    overlap = multiply_add(conj(x[i]), y[i], overlap);
  }
  first = group.sum(first), second = group.sum(second), overlap = group.sum(overlap);
  const R noise = (Limits<R>::eps * first) * (Limits<R>::eps * second), coupling = abs2(overlap);
  if (!(smaller(first, second) > negligible && coupling > noise)) return false;
  Rotation<T> rotation = JacobiRotation<T>(first, second, overlap).for_columns();
  // Most angles are small. Their cosines must round to one, or the columns' lengths would drift.
  rotation.c = multiply_add(-abs2(rotation.s), reciprocal(1 + rotation.c), R(1));
  XL_OWN_ROWS(i, group, 0, rows) {
    T from_x = x[i], from_y = y[i];
    rotation.apply(from_x, from_y);
    x[i] = from_x, y[i] = from_y;
  }
  return coupling > limit * noise;
}

// Returns whether the iteration converged.
template <class Team, class Group, class T>
XL_INLINE bool one_sided_jacobi(const Team& team, const Group& group, Matrix<T> a, int k, int rows,
                                RealOf<T> negligible) {
  constexpr int kMostSweeps = 40;
  // Above what rounding can leave in an overlap.
  const RealOf<T> limit = 16 + k / 4;
  // The last index stays seated, and the others move in a circle. For an odd k it is a bye.
  const int last = (k - 1) | 1;
#pragma unroll 1
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    bool coupled = false;
#pragma unroll 1
    for (int round = 0; round < last; ++round) {
      XL_SHARE_AMONG_GROUPS(table, team, group, k % 2, (k + 1) / 2) {
        const int p = round + table - (round + table >= last ? last : 0);
        const int q = table == 0 ? last : round - table + (round < table ? last : 0);
        coupled |= rotate_pair(group, &a(0, p), &a(0, q), k, rows, negligible, limit);
      }
      team.sync();
    }
    if (!team.any(coupled)) return true;
  }
  return false;
}
