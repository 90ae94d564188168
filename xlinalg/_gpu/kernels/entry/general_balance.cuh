// The first launch of the large general solver: screens, scales and balances the input into H, and
// starts Z as the identity, unless it is null. A block takes each matrix.
//
// With `only_harmed` it starts over with just the matrices whose vectors balancing has harmed.
// `orders` gets 2 n integers a matrix: where each row came from, and the exponent that scaled it.
#include "core/scaling.cuh"
#include "core/status.cuh"
#include "general/balance.cuh"
#include "large_general/record.cuh"

XL_KERNEL(THREADS) balance_input(Record* records, const Scalar* inputs, Scalar* hs, Scalar* zs,
                                 int* orders, int n, int equalize, int only_harmed, Status* status) {
  const Block<THREADS> team{shared_memory<Scalar>()};
  Record& record = records[blockIdx.x];
  if (only_harmed && !record.is_harmed) {
    if (team.rank == 0) record.is_wanted = 0;
    return;
  }
  const int entries = n * n;
  const Scalar* __restrict__ const a = own(inputs, entries);
  Scalar* __restrict__ const h = own(hs, entries);
  Scalar* __restrict__ const z = own(zs, entries);

  Real peak = 0;
  bool finite = true;
#pragma unroll 8
  XL_SHARE_OUT(k, team, 0, entries) peak = larger(peak, max_part(a[k])), finite &= is_finite(a[k]);
  if (team.any(!finite)) {
    if (team.rank == 0) record = {}, status[blockIdx.x] = kNotFinite;
    return;
  }
  int exponent = scaling_exponent(team.max(peak), kBalancingExponent<Real>);
#pragma unroll 8
  XL_SHARE_OUT(k, team, 0, entries) h[k] = a[k] * power_of_two<Real>(exponent);
  if (z) XL_SHARE_OUT(k, team, 0, entries) z[k] = Real(k % (n + 1) == 0);
  int *const origin = own(orders, 2 * n), *const exponents = origin + n;
  XL_SHARE_OUT(i, team, 0, n) exponents[i] = 0;
  team.sync();

  const Matrix<Scalar> matrix{h, n};
  const Span span = isolate_eigenvalues(team, matrix, n, origin);
  const int unevenness = equalize ? equalize_norms(team, matrix, n, span, exponents) : 0;
  exponent += rescale(team, matrix, n);
  if (team.rank == 0) {
    record = {};
    record.is_wanted = 1;
    record.exponent = exponent;
    record.is_scaled = unevenness >= 2;
    record.unconverged = n;
    status[blockIdx.x] = kSolved;
  }
}
