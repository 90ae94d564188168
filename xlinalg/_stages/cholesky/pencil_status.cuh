// Turns the statuses of the reduced matrices into those of their pencils. A warp looks at a
// matrix only if it failed.
//
// In:  each a, its reduced matrix's status, and `verdicts`: that of each b, or of the `shared` one.
// Out: the pencils' statuses, in place.
#include "_backends/gpu/core/status.cuh"
#include "_backends/gpu/core/team.cuh"
#include "_stages/hermitian/triangle.cuh"

XL_KERNEL(THREADS)
pencil_status(const Scalar* a, long long batch, int n, int lower, const Status* verdicts,
              int shared, Status* status) {
  const long long matrix = (long long)blockIdx.x * THREADS + threadIdx.x;
  const Status verdict = matrix < batch ? verdicts[shared ? 0 : matrix] : kSolved;
  if (verdict != kSolved) status[matrix] = verdict;

  // A reduced matrix that is not finite has overflowed, unless a is to blame.
  bool is_suspect = matrix < batch && verdict == kSolved && status[matrix] == kNotFinite;
  const Warp warp;
  for (int owner; (owner = warp.first_voter(is_suspect)) >= 0;) {
    const Matrix<const Scalar> given{a + (matrix - warp.rank + owner) * n * n, n};
    bool finite = true;
    for (int i = 0; i < n; ++i)
      XL_SHARE_OUT(j, warp, lower ? 0 : i, lower ? i + 1 : n)
        finite &= is_finite(hermitian_entry(given, lower, i, j));
    finite = !warp.any(!finite);
    if (warp.rank != owner) continue;
    is_suspect = false;
    if (finite) status[matrix] = kOverflowed;
  }
}
