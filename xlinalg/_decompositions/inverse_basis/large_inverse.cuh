// The inverses of bases of any order, a panel of rows at a time.
//
// In:  row-major matrices with columns of length one.
// Out: their inverses and statuses.
// Who: a block for each matrix, and in `update` for each tile.
// Scratch: for each matrix, one more in `work`, n lines of a panel's height and 2 n integers.
//
// `source` is the input for the first panel, and `work` from then on.
#include "_backends/gpu/core/product.cuh"
#include "_decompositions/inverse_basis/gauss_jordan.cuh"

XL_INLINE Pivoting pivoting_of(int* numbers, long long matrix, int n) {
  return {numbers + matrix * 2 * n, numbers + matrix * 2 * n + n};
}

// Shared memory: the team's, `rows` scalars, and with `in_shared` the panel.
XL_KERNEL(THREADS)
eliminate_panel(const Scalar* source, Scalar* work, int n, int first, int rows, int* numbers,
                Scalar* lines, int height, int in_shared) {
  const Block<THREADS> team{shared_memory<void>()};
  const long long matrix = blockIdx.x;
  source += matrix * n * n, work += (matrix * n + first) * n, lines += matrix * n * height;
  const Pivoting pivoting = pivoting_of(numbers, matrix, n);
  Scalar* const factors = shared_memory<Scalar>() + 16 * team.warps / sizeof(Scalar);
  Scalar* const panel = in_shared ? factors + rows : work;
  if (first == 0)
    XL_SHARE_OUT(j, team, 0, n) pivoting.steps[j] = n;
  XL_SHARE_OUT_UNROLLED(4, k, team, 0, rows * n) panel[k] = source[first * n + k];
  team.sync();
  eliminate(team, {panel, n}, first, rows, n, pivoting, factors);
  XL_SHARE_OUT_UNROLLED(4, k, team, 0, rows * n) work[k] = panel[k];
  XL_SHARE_OUT_UNROLLED(4, k, team, 0, n * rows) {
    const int i = k / rows;
    const bool in_panel = i >= first && i < first + rows;
    lines[k] = in_panel ? Scalar(0) : source[i * n + pivoting.pivots[first + k % rows]];
  }
}

// The other rows lose their entries in the pivots' columns.
struct OtherRows {
  const Scalar* source;
  Scalar* work;
  const int* steps;
  int n, top, left, first, rows;

  XL_INLINE bool contains(int i, int j) const { return top + i < n && left + j < n; }
  XL_INLINE Scalar load(int i, int j) const {
    return in_panel(steps[left + j]) ? Scalar(0) : source[(top + i) * n + left + j];
  }
  XL_INLINE void store(int i, int j, Scalar old, Scalar sum) const {
    if (!in_panel(top + i)) work[(top + i) * n + left + j] = old - sum;
  }
  XL_INLINE bool in_panel(int step) const { return unsigned(step - first) < unsigned(rows); }
};

XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
update(const Scalar* source, Scalar* work, int n, int first, int rows, int* numbers,
       const Scalar* lines, int height) {
  const ProductTile tile(n, n);
  const long long matrix = tile.problem;
  source += matrix * n * n, work += matrix * n * n, lines += matrix * n * height;
  multiply_operands<Scalar>(
      Stored<Scalar, true>{lines + tile.row * rows, rows, rows, n - tile.row},
      Stored<Scalar>{work + first * n + tile.column, n, rows, n - tile.column}, rows,
      OtherRows{source, work, pivoting_of(numbers, matrix, n).steps, n, tile.row, tile.column,
                first, rows});
}

// Shared memory: the team's.
XL_KERNEL(THREADS)
finish(const Scalar* v, const Scalar* work, int n, int* numbers, Scalar* lines, int height,
       Scalar* inverse, Status* status) {
  const Block<THREADS> team{shared_memory<void>()};
  const long long matrix = blockIdx.x;
  v += matrix * n * n, work += matrix * n * n, lines += matrix * n * height;
  bool finite = true;
  XL_SHARE_OUT_UNROLLED(4, k, team, 0, n * n) finite &= is_finite(v[k]);
  finite = !team.any(!finite);
  const Real norm = estimate_norm(team, {v, n}, n, lines);
  const Real condition = norm * estimate_norm(team, {work, n}, n, lines);
  write_inverse(team, {work, n}, n, pivoting_of(numbers, matrix, n), inverse + matrix * n * n);
  if (team.rank == 0) status[matrix] = status_of(finite, condition);
}
