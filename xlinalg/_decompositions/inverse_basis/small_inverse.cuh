// The inverses of bases of order n <= TEAM.
//
// In:  row-major matrices with columns of length one.
// Out: their inverses and statuses.
// Who: TEAM lanes for each matrix.
// Scratch: for each, n (n | 1) + 3 n scalars of shared memory.
#include "_decompositions/inverse_basis/gauss_jordan.cuh"

XL_KERNEL(THREADS)
small_inverse(const Scalar* __restrict__ v, long long batch, int n, Scalar* inverse,
              Status* status) {
  const Lanes<TEAM, true> team;
  const long long assigned = (1LL * blockIdx.x * THREADS + threadIdx.x) / TEAM;
  // Spare teams repeat the last matrix, to stay in step with their warp, and write nothing.
  const long long matrix = smaller(assigned, batch - 1);
  v += matrix * n * n;
  const int stride = n | 1;
  Scalar* const memory = shared_memory<Scalar>() + threadIdx.x / TEAM * n * (stride + 3);
  Scalar* const vectors = memory + n * stride;
  int* const numbers = reinterpret_cast<int*>(vectors + 2 * n);
  const Pivoting pivoting{numbers, numbers + n};

  const Matrix<Scalar> work{memory, stride};
  const auto frobenius_norm = [&] {
    Real squares = 0;
    XL_SHARE_OUT(j, team, 0, n) {
#pragma unroll 4
      for (int i = 0; i < n; ++i) squares += abs2(work(i, j));
    }
    return square_root(team.sum(squares));
  };

  bool finite = true;
  XL_SHARE_OUT(j, team, 0, n) {
    pivoting.steps[j] = n;
#pragma unroll 8
    for (int i = 0; i < n; ++i) finite &= is_finite(work(i, j) = v[i * n + j]);
  }
  finite = !team.any(!finite);
  Real condition = frobenius_norm();
  team.sync();
  eliminate(team, work, 0, n, n, pivoting, vectors);
  condition *= frobenius_norm();
  // That bound from above clears nearly all matrices, at a fraction of the power method's cost.
  if (const bool is_cleared = status_of(true, condition) == kSolved; Warp().any(!is_cleared)) {
    const Real estimate =
        estimate_norm(team, {v, n}, n, vectors) * estimate_norm(team, {memory, stride}, n, vectors);
    if (!is_cleared) condition = estimate;
  }
  if (assigned >= batch) return;
  write_inverse(team, {memory, stride}, n, pivoting, inverse + matrix * n * n);
  if (team.rank == 0) status[matrix] = status_of(finite, condition);
}
