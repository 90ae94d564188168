// The first steps for large pencils: loading, and a QR of b by panels, as in LAPACK's xGEQRF.
//
// In:  row-major pencils. With `b_step` zero one b serves all.
// Out: stored pencils, whose t is triangular but for what is left below its diagonal.
// Who: blockIdx.x is the pencil. The reflectors' columns are shared out along blockIdx.y.
#include "_decompositions/eig/qz/qz_stored.cuh"
#include "_decompositions/eig/qz/qz_triangular.cuh"

using Team = Block<THREADS>;
// Global memory is read in sectors, so several lanes share a column.
using Group = Lanes<8>;
// A group takes so many columns through so many reflectors at once.
constexpr int kColumns = GROUP_COLUMNS, kReflectors = 4;

XL_KERNEL(THREADS)
load_pencils(QZ_STACK_PARAMETERS, const Scalar* a, const Scalar* b, long long b_step) {
  const long long index = blockIdx.x;
  StoredPencil stored = QZ_STORED(index);
  const Team team{shared_memory<void>()};
  Pencil& p = stored.pencil;
  const Input input{{a + index * n * n, n}, {b + index * b_step, n}, stored.rows, stored.columns};
  p.core = isolate_in_pencil(team, input, n);
  Scaling scaling;
  const bool finite = survey_pencil(team, input, p, scaling);
  XL_SHARE_OUT(j, team, 0, n)
    for (int i = n; i < line; ++i) p.h(i, j) = p.t(i, j) = Scalar(0);
  load_pencil(team, input, p, scaling);
  const PencilSums sums = PencilSums::of(team, p, false);
  if (team.rank > 0) return;
  *stored.record = {sums, scaling, p.core, {}, int(index), 0, false};
  *stored.status = finite ? kSolved : kNotFinite;
}

// For a shared b. One block lets the first pencil that was not permuted factor it for all such.
XL_KERNEL(THREADS)
share_factor(QZ_STACK_PARAMETERS, int batch) {
  const Team team{shared_memory<void>()};
  const auto can_share = [&](int index) {
    StoredPencil stored = QZ_STORED(index);
    return stored.resume() && stored.pencil.core.last - stored.pencil.core.first == n - 1;
  };
  int first = batch;
  XL_SHARE_OUT(index, team, 0, batch)
    if (can_share(index)) first = smaller(first, index);
  first = -team.max(-first);
  XL_SHARE_OUT(index, team, 0, batch)
    if (can_share(index)) QZ_STORED(index).record->factor_source = first;
}

XL_KERNEL(THREADS)
factor_panel(QZ_STACK_PARAMETERS, int first, int end) {
  StoredPencil stored = QZ_STORED(blockIdx.x);
  if (!stored.resume() || stored.record->factor_source != int(blockIdx.x)) return;
  const Pencil& p = stored.pencil;
  const Span panel{larger(first, p.core.first), smaller(end - 1, p.reach(p.core).last)};
  factor_triangular<Group::size>(Team{shared_memory<void>()}, p, panel, stored.taus);
}

// The first of the columns that this thread's group takes, counted from zero.
XL_INLINE int group_offset() {
  return (blockIdx.y * blockDim.x + threadIdx.x) / Group::size * kColumns;
}

// Multiplies m's first columns, `count` or at most kColumns, by the adjoints of the reflectors from
// `first` to before `end`. A row stays with its lane.
XL_INLINE void reflect_group(const StoredPencil& source, int first, int end, int last_row,
                             Matrix<Scalar> m, int count) {
  if (count <= 0) return;
  const Group group;
  const Matrix<Scalar> t = source.pencil.t;
#pragma unroll 1
  for (int k = first; k < end; k += kReflectors) {
    const auto for_rows = [&](auto work) {
      XL_SHARE_OUT_UNROLLED(2, i, group, k - k % group.size, last_row + 1) {
        Scalar v[kReflectors], x[kColumns];
#pragma unroll
        for (int r = 0; r < kReflectors; ++r)
          v[r] = i > k + r && k + r < end ? t(i, k + r) : Scalar(i == k + r);
#pragma unroll
        for (int c = 0; c < kColumns; ++c) x[c] = c < count && i >= k ? m(i, c) : Scalar(0);
        work(i, v, x);
      }
    };
    Scalar weights[kReflectors][kColumns] = {}, overlaps[kReflectors][kReflectors] = {};
    for_rows([&](int, const Scalar* v, const Scalar* x) {
#pragma unroll
      for (int r = 0; r < kReflectors; ++r) {
#pragma unroll
        for (int c = 0; c < kColumns; ++c)
          weights[r][c] = multiply_add(conj(v[r]), x[c], weights[r][c]);
#pragma unroll
        for (int s = 0; s < r; ++s) overlaps[r][s] = multiply_add(conj(v[r]), v[s], overlaps[r][s]);
      }
    });
#pragma unroll
    for (int r = 0; r < kReflectors; ++r) {
      const Scalar factor = k + r < end ? -conj(source.taus[k + r]) : Scalar(0);
#pragma unroll
      for (int s = 0; s < r; ++s) overlaps[r][s] = group.sum(overlaps[r][s]);
#pragma unroll
      for (int c = 0; c < kColumns; ++c) {
        Scalar product = group.sum(weights[r][c]);
#pragma unroll
        for (int s = 0; s < r; ++s) product = multiply_add(overlaps[r][s], weights[s][c], product);
        weights[r][c] = product * factor;
      }
    }
    for_rows([&](int i, const Scalar* v, const Scalar* x) {
#pragma unroll
      for (int c = 0; c < kColumns; ++c) {
        Scalar sum = x[c];
#pragma unroll
        for (int r = 0; r < kReflectors; ++r) sum = multiply_add(weights[r][c], v[r], sum);
        if (c < count && i >= k) m(i, c) = sum;
      }
    });
  }
}

// Applies a panel's reflectors to the columns of t after it.
XL_KERNEL(THREADS)
reflect_after_panel(QZ_STACK_PARAMETERS, int first, int end) {
  StoredPencil stored = QZ_STORED(blockIdx.x);
  if (!stored.resume() || stored.record->factor_source != int(blockIdx.x)) return;
  const Pencil& p = stored.pencil;
  const int column = end + group_offset();
  reflect_group(stored, larger(first, p.core.first), smaller(end, p.core.last), p.core.last,
                p.t.from(0, column), p.reach(p.core).last + 1 - column);
}

// Applies all reflectors to h, or with blockIdx.z to Q^H, and fetches a shared R.
XL_KERNEL(THREADS)
apply_reflectors(QZ_STACK_PARAMETERS) {
  StoredPencil stored = QZ_STORED(blockIdx.x);
  if (!stored.resume()) return;
  const Pencil& p = stored.pencil;
  const StoredPencil source = QZ_STORED(stored.record->factor_source);
  const bool is_of_h = blockIdx.z == 0;
  const int column = p.core.first + group_offset();
  const int count = (is_of_h ? p.reach(p.core) : p.core).last + 1 - column;
  reflect_group(source, p.core.first, p.core.last, p.core.last,
                (is_of_h ? p.h : p.qh).from(0, column), count);
  if (is_of_h && source.record != stored.record)
    for (int j = column; j < column + smaller(count, kColumns); ++j)
      XL_SHARE_OUT_UNROLLED(4, i, Group(), 0, j + 1) p.t(i, j) = source.pencil.t(i, j);
}
