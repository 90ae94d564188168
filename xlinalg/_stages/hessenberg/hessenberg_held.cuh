// The whole reduction to Hessenberg form, for matrices that a block's registers hold (xGEHD2).
//
// In:  H of order at most kSize, for each wanted matrix.
// Out: its Hessenberg form, and Z unless that is null.
// Who: a block for each matrix: see held_matrix.cuh.
//
// Column c of Z first keeps the vector of the reflector that starts in row c. Then the registers
// take the identity through the same reflectors, each of which finishes its own column.
#include "_backends/gpu/core/matrix.cuh"
#include "_stages/general/record.cuh"
#include "_stages/held_matrix/held_matrix.cuh"

static_assert(kTeam == kThreads && kOwnedLines == 1);

// Starts a reflector. Returns the exponent by which its vector was scaled to keep the squares in
// range, as a graded matrix needs.
XL_INLINE int start_scaled(HeldMatrix& held, int pivot) {
  const Real peak = held.rank <= pivot ? max_part(held.vector[0]) : 0;
  held.start(pivot);
  if (__syncthreads_or(peak > Limits<Real>::eps)) return 0;
  const int exponent = scaling_exponent(held.team().max(peak));
  held.vector[0] = held.rank <= pivot ? held.vector[0] * power_of_two<Real>(exponent) : Scalar(0);
  held.start(pivot);
  __syncthreads();
  return exponent;
}

XL_KERNEL(kThreads, BLOCKS)
hessenberg_held(const Record* records, Scalar* hs, int n, int padded, Scalar* zs) {
  if (!records[blockIdx.x].is_wanted) return;
  HeldMatrix held;
  const int last = n - 1, corner = last * (padded + 1), line = held.rank;
  const Matrix<Scalar> h{own(hs, padded * padded) + corner, -padded, -1};
  Scalar* const z_row = zs + 1LL * blockIdx.x * padded * padded + corner - line;
  held.for_each_entry([&](Scalar& entry, int row, int column) {
    entry = (row < n) & (column < n) ? h(row, column) : Scalar(0);
  });
  held.forget_update();
  for_each_pivot(last, 0, [&](auto tiles, int pivot) {
    constexpr int kTiles = tiles.value;
    const int exponent = start_scaled(held, pivot);
    held.reflect<From::kLeft, kTiles, kTiles, TILES>(pivot, [&](Scalar& x, ReflectedLine column) {
      x = conj(x);
      if (zs && line <= pivot) z_row[-pivot * padded] = x;
      if ((line == pivot) & (pivot < last))
        h(pivot, pivot + 1) = column.reflector.beta * power_of_two<Real>(-exponent);
    });
    held.start(pivot);
    __syncthreads();
    held.reflect<From::kRight, kTiles, TILES>(pivot, [&](Scalar& x, ReflectedLine row) {
      x = row.head;
      if (line < n) h(line, pivot) = line >= pivot ? row.head : Scalar(0);
    });
  });
  if (!zs) return;

  held.for_each_entry([](Scalar& entry, int row, int column) { entry = Real(row == column); });
  held.forget_update();
  Scalar ahead = Real(0);
  for_each_pivot(last, 0, [&](auto tiles, int pivot) {
    held.vector[0] = ahead;
    if (line < pivot) ahead = z_row[(1 - pivot) * padded];
    held.start(pivot);
    __syncthreads();
    held.reflect<From::kRight, tiles.value, TILES, TILES>(pivot, [&](Scalar&, ReflectedLine row) {
      if (line < n) z_row[-pivot * padded] = row.head;
    });
  });
}
