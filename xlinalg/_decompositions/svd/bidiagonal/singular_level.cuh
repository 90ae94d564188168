// One upper level of the bidiagonal divide and conquer, all but its products.
//
// In:  the values and edges of the 2^(level+1) pieces of each matrix, in SingularMergeArrays.
// Out: after a launch for each phase of singular_merge.cuh, those of the 2^level merged pieces, and
//      the records of their vectors. At level 0 also the `sorted` values, and in `pole_numbers`
//      the index that each came from.
// Who: a team of TEAM lanes for each index.
#include "_decompositions/svd/bidiagonal/singular_merge.cuh"

static_assert(sizeof(SingularColumns) == 8 * sizeof(Real), "the launcher's count is out of date");

XL_KERNEL(THREADS)
singular_level(const Real* d, const Real* e, const Exponents* exponents, long long batch, int k,
               int level, Real* merges, long long entries, SingularColumns* columns,
               const Real* loaded, int parts, int rows, Real* sorted, Status* status, int phase) {
  const long long index = (1LL * blockIdx.x * THREADS + threadIdx.x) / TEAM, matrix = index / k;
  if (matrix >= batch) return;
  const Piece piece(k, level, (((index - matrix * k + 1) << level) - 1) / k);
  const long long first = matrix * k + piece.start;
  const int i = index - first;
  const SingularMerge<Lanes<TEAM>> merge(SingularMergeArrays(merges, entries, first), piece,
                                         piece.start + piece.size == k);
  if (phase == 1) {
    const Real scale = power_of_two<Real>(exponents[matrix].bidiagonal);
    merge.couple(i, d[first + piece.tear] * scale, e[first + piece.tear] * scale);
  } else if (phase == 2) {
    merge.join_groups(i);
  } else if (phase == 3) {
    merge.gather(i);
  } else if (phase == 4) {
    if (!merge.find_root(i)) status[matrix] = kNotConverged;
  } else if (phase == 5) {
    merge.refine(i);
  } else if (phase == 6) {
    const SingularColumns mine = merge.describe(i);
    if (merge.team.rank == 0) columns[index] = mine;
  } else if (level > 0) {
    merge.find_edges(i, columns[index].right);
  } else {
    const int place = merge.publish(i, exponents[matrix], loaded + matrix * parts, parts, rows,
                                    sorted + first, status + matrix);
    if (merge.team.rank == 0) merge.pole_numbers[place] = i;
  }
}
