// Checks the spectra of large Hermitian matrices against their invariants (invariants.cuh).
//
// In:  the input, its tridiagonal form d and e, and `count` eigenvalues of that in any order.
// Out: the status of a matrix that fails. The trace is the input's. The norm is the tridiagonal
//      matrix's, which spares a pass over the input. With fewer than n values, only the reduction's
//      trace and a bound on the values can be checked.
// Who: a warp per matrix.
#include "_backends/gpu/core/invariants.cuh"
#include "_backends/gpu/core/pack.cuh"

XL_KERNEL(THREADS)
audit_hermitian(const Scalar* input, int n, long long batch, const Real* d, const Real* e,
                const int* exponents, const Real* spectra, int count, Status* status) {
  const Warp32 warp;
  const long long matrix = (1LL * blockIdx.x * THREADS + threadIdx.x) / 32;
  if (matrix >= batch) return;
  input += matrix * n * n, d += matrix * n, e += matrix * n, spectra += matrix * count;

  const Real scale = power_of_two<Real>(exponents[matrix]);
  Real trace = 0;
  PowerSums<Real> tridiagonal, spectrum;
  XL_SHARE_OUT_UNROLLED(4, i, warp, 0, n) {
    trace = multiply_add(real(input[i * (n + 1LL)]), scale, trace);
    tridiagonal.add(d[i]);
    tridiagonal.add_pair(i < n - 1 ? e[i] : 0);
    spectrum.add(i < count ? spectra[i] : 0);
  }
  tridiagonal = tridiagonal.summed(warp), spectrum = spectrum.summed(warp);
  const PowerSums<Real> given{warp.sum(trace), tridiagonal.second};
  if (count < n) spectrum = {tridiagonal.first, larger(tridiagonal.second, spectrum.second)};
  if (warp.rank == 0 && status[matrix] == kSolved)
    status[matrix] = hermitian_status(true, n, given, spectrum);
}
