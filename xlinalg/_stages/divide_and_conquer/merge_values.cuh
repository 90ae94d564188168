// One upper level of divide and conquer: its eigenvalues, and the vectors of diag(d) + rho z z^T.
//
// In:  the eigenvalues, in MergeArrays, and eigenvectors of the 2^(level+1) pieces of each
//      tridiagonal matrix.
// Out: `merge_values` leaves the eigenvalues of the 2^level merged pieces in their place, and the
//      records of their vectors; at level 0 also the wanted values. From those `merge_factors`
//      writes n rows of `width`, at level 0 with the wanted columns in ascending order.
// Who: a crew per merge, and in it a team of TEAM lanes per eigenvalue; then a thread per column.
#include "_backends/gpu/core/pack.cuh"
#include "_backends/gpu/core/status.cuh"
#include "_backends/gpu/core/crew.cuh"
#include "_stages/divide_and_conquer/merge.cuh"
#include "_stages/hermitian/wanted.cuh"

static_assert(sizeof(ColumnRecord) <= 6 * sizeof(Real), "the launcher's count is out of date");

#define FOR_EACH_TEAM(i, end) \
  _Pragma("unroll 1") for (int i = crew.thread() / TEAM; i < (end); i += crew.threads() / TEAM)

XL_KERNEL(THREADS, BLOCKS)
merge_values(Real* memory, long long entries, ColumnRecord* columns, int n, int level,
             const Real* e, const Real* vectors, Real* wanted, int first_wanted, int count,
             const int* exponents, Status* status, int crew_size, unsigned* barriers) {
  Crew crew(crew_size, barriers);
  const long long matrix = crew.problem >> level;
  const int piece = crew.problem - (matrix << level), start = piece_start(n, level, piece);
  const int size = piece_start(n, level, piece + 1) - start;
  const int upper_size = piece_start(n, level + 1, 2 * piece + 1) - start;
  const long long first = matrix * n + start;
  const Merge<Lanes<TEAM>> merge(MergeArrays(memory, entries, first), size,
                                 e[first + upper_size - 1]);

  const int stride = piece_size(n, level + 1);
  const Real* const lower_row = vectors + (first + upper_size) * stride;
  FOR_EACH_TEAM(i, size) merge.sort(i, upper_size, lower_row - stride, lower_row);
  crew.sync();
  FOR_EACH_TEAM(i, size) merge.link(i);
  crew.sync();
  FOR_EACH_TEAM(i, size) merge.deflate(i);
  crew.sync();
  int poles = 0;
  FOR_EACH_TEAM(i, size) poles = merge.gather(i);
  crew.sync();
  FOR_EACH_TEAM(i, poles)
  if (!merge.find_root(i, poles)) status[matrix] = kNotConverged;
  crew.sync();
  FOR_EACH_TEAM(i, poles) merge.refine(i, poles);
  crew.sync();
  FOR_EACH_TEAM(i, size) {
    const ColumnRecord column = merge.finish(i, poles);
    if (merge.team.rank == 0) columns[first + i] = column;
  }
  if (level > 0) return;
  crew.sync();

  FOR_EACH_TEAM(i, size) {
    const int place = merge.rank_of(i) - first_wanted;
    if (merge.team.rank != 0 || place < 0 || place >= count) continue;
    merge.order[place] = i;
    wanted[matrix * count + place] = unscaled(merge.values[i], exponents[matrix]);
  }
}

// A block takes FACTOR_ROWS rows of as many columns as it has threads.
XL_KERNEL(THREADS)
merge_factors(Real* memory, long long entries, const ColumnRecord* columns, int n, int level,
              Real* factors, int width) {
  const unsigned across = ceil_div(width, blockDim.x),
                 down = ceil_div(piece_size(n, level), FACTOR_ROWS);
  const int j = blockIdx.x % across * blockDim.x + threadIdx.x;
  const int top = blockIdx.x / across % down * FACTOR_ROWS;
  const long long merge = blockIdx.x / across / down, matrix = merge >> level;
  const int piece = merge - (matrix << level), start = piece_start(n, level, piece);
  const int size = piece_start(n, level, piece + 1) - start;
  const long long first = matrix * n + start;
  if (j >= smaller(width, size)) return;
  const MergeArrays arrays(memory, entries, first);
  const ColumnRecord column = columns[first + (level == 0 ? arrays.order[j] : j)];
  Real results[FACTOR_ROWS];
#pragma unroll
  for (int i = 0; i < FACTOR_ROWS; ++i)
    results[i] = column.entry(arrays.rows[smaller(top + i, size - 1)]);
#pragma unroll
  for (int i = 0; i < FACTOR_ROWS; ++i)
    if (top + i < size) factors[(first + top + i) * width + j] = results[i];
}
