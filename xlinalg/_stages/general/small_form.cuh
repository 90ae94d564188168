// The Hessenberg form of a matrix in shared memory, or with ITERATES a Schur form.
//
// In:  matrices of order at most TEAM * LINES.
// Out: each one's form, with BASIS also Q for which A = Q form Q^H, and its status. The 2 x 2
//      blocks of a real Schur form are not yet standard.
// Who: TEAM lanes for each matrix.
//
// With BASIS_IN_PLACE, Q is built in the result, column-major, which halves the shared memory.
#include "_backends/gpu/core/invariants.cuh"
#include "_stages/general/small_workspace.cuh"
#include "_stages/hessenberg/hessenberg.cuh"
#include "_stages/qr_iteration/single_bulge.cuh"

constexpr bool kHasBasis = BASIS || BASIS_IN_PLACE;

XL_KERNEL(THREADS)
small_form(const Scalar* a, long long batch, int n, Scalar* forms, Scalar* bases, Status* status) {
  const long long matrix = (long long)blockIdx.x * (blockDim.x / TEAM) + threadIdx.x / TEAM;
  if (matrix >= batch) return;
  const Team team;
  const Workspace work(n);
  forms += matrix * n * n, bases += matrix * n * n;
  const Matrix<Scalar> z = BASIS_IN_PLACE ? Matrix<Scalar>{bases, 1, n} : work.z;
  if (!load(team, a + matrix * n * n, n, work.h)) {
    if (team.rank == 0) status[matrix] = kNotFinite;
    return;
  }
  const Real unscale = power_of_two<Real>(-rescale(team, work.h, n));
  XL_SHARE_OUT(j, team, 0, n) {
    work.origin[j] = j;
    if (kHasBasis)
#pragma unroll 1
      for (int i = 0; i < n; ++i) z(i, j) = Scalar(i == j);
  }
  team.sync();
  Status outcome = kSolved;
  if constexpr (ITERATES) {
    const Span span = isolate_eigenvalues(team, work.h, n, work.origin);
    const auto sums = GeneralSums<Real>::of(team, work.h, n);
    team.sync();
    reduce_to_hessenberg<kHasBasis>(team, work.h, n, span, z);
    if (!reduce_to_schur<kHasBasis, LINES, BASIS_IN_PLACE>(team, work.h, n, span, z,
                                                           work.eigenvalues))
      outcome = kNotConverged;
    else if (!sums.agree_with(team, work.eigenvalues, n)) outcome = kInconsistent;
  } else {
    reduce_to_hessenberg<kHasBasis>(team, work.h, n, {0, n - 1}, z);
  }

  XL_SHARE_OUT(j, team, 0, n) {
#pragma unroll 4
    for (int i = 0; i < n; ++i) forms[i * n + j] = i <= j + 1 ? work.h(i, j) * unscale : Scalar(0);
  }
  if (BASIS_IN_PLACE) {
    team.sync();
    XL_SHARE_OUT(i, team, 0, n) {
#pragma unroll 4
      for (int j = 0; j < n; ++j) work.h(i, j) = z(i, j);
    }
    team.sync();
  }
  if (kHasBasis)
    XL_SHARE_OUT(j, team, 0, n) {
#pragma unroll 4
      for (int i = 0; i < n; ++i)
        bases[work.origin[i] * n + j] = BASIS_IN_PLACE ? work.h(i, j) : z(i, j);
    }
  if (team.rank == 0) status[matrix] = outcome;
}
