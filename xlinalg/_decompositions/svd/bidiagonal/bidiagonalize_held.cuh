// The reduction of bidiagonalize.cuh, for matrices that a team's registers hold.
//
// In and out: as there, with one sum of squares for each matrix. Unless `first` is zero, that
//      kernel has taken so many steps, and has left the rest of the matrix in `left`.
// Who: see held_matrix.cuh. The rows from `first` on are at most kSize.
#include "_backends/gpu/core/status.cuh"
#include "_decompositions/svd/bidiagonal/bidiagonal_form.cuh"
#include "_stages/held_matrix/held_matrix.cuh"

// Zeros, for the entries of reflectors that no step reaches.
XL_INLINE void clear_reflectors(Scalar* reflectors, int ld, int first, int k) {
  constexpr int kPack = Pack<Scalar>::kSize;
#pragma unroll 4
  for (int i = rank_in_team() * kPack; i < (k - first) * ld; i += kTeam * kPack)
    pack_at(reflectors + 1LL * first * ld + i) = {};
}

XL_KERNEL(kThreads, BLOCKS)
bidiagonalize_held(const Scalar* a, long long batch, int m, int n, int ld, Real* d, Real* e,
                   Scalar* left, Scalar* left_taus, Scalar* right, Scalar* right_taus,
                   Exponents* exponents, Real* squares, Status* status, int first) {
  const long long matrix = matrix_of_team(batch);
  const int k = smaller(m, n), last = larger(m, n) - 1, right_ld = round_up(k, Pack<Scalar>::kSize);
  const int first_pivot = last - first, last_pivot = last - (k - 1);
  left += matrix * k * ld, right += matrix * k * right_ld;
  d += matrix * k, e += matrix * k, left_taus += matrix * k, right_taus += matrix * k;

  HeldMatrix held;
  Real peak = 0;
  a += matrix * m * n;
  if (first == 0) {
    XL_SHARE_OUT_UNROLLED(8, i, held.team(), 0, m * n)
      peak = larger(peak, is_finite(a[i]) ? max_part(a[i]) : infinity<Real>());
    peak = held.team().max(peak);
  }
  const int exponent = first == 0 ? scaling_exponent(peak) : 0;
  const int row_stride = first > 0 || m < n ? 1 : n, column_stride = first > 0 ? ld : m < n ? n : 1;
  const Scalar* const corner = (first > 0 ? left : a) + 1LL * last * (row_stride + column_stride);
  const int top = is_finite(peak) ? first_pivot : -1;
  Real sum = 0;
  held.for_each_entry([&](Scalar& entry, int row, int column) {
    const bool exists = (row <= top) & (column <= top) & (column >= last_pivot);
    const Scalar given = exists ? corner[-(row * row_stride + column * column_stride)] : Scalar(0);
    sum += abs2(entry = given * power_of_two<Real>(exponent));
  });
  sum = held.team().sum(sum);
  if ((first == 0) & (held.rank == 0)) {
    squares[matrix] = sum, exponents[matrix].input = exponent;
    status[matrix] = is_finite(peak) ? kSolved : kNotFinite;
  }
  __syncthreads();
  clear_reflectors(left, ld, first, k);
  clear_reflectors(right, right_ld, first + (first > 0), k);
  held.forget_update();

  for_each_pivot(first_pivot, last_pivot, [&](auto tiles, int pivot) {
    const int j = last - pivot;
    held.start(pivot);
    __syncthreads();
    held.reflect<From::kRight, tiles.value>(pivot, [&](Scalar& next, ReflectedLine row) {
      next = row.head;
      if ((first > 0) & (j == first)) return;
      if ((row.line <= pivot) & (row.line >= last_pivot))
        right[1LL * j * right_ld + last - row.line] = row.v;
      if (row.line == 0)
        right_taus[j] = row.reflector.tau, e[j > 0 ? j - 1 : k - 1] = row.reflector.beta;
    });
    held.start(pivot);
    __syncthreads();
    held.reflect<From::kLeft, tiles.value>(pivot, [&](Scalar& next, ReflectedLine column) {
      next = column.head;
      if (column.line <= pivot) left[1LL * j * ld + last - column.line] = column.v;
      if (column.line == 0) left_taus[j] = column.reflector.tau, d[j] = column.reflector.beta;
    });
  });

  __syncthreads();
  const auto team = held.team();
  peak = 0;
  XL_SHARE_OUT(j, team, 0, k) peak = larger(peak, larger(abs1(d[j]), abs1(e[j])));
  peak = team.max(peak);
  if (held.rank == 0) exponents[matrix].bidiagonal = bidiagonal_exponent(peak);
}
