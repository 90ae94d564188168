// The first launch for a large general matrix: screens, scales and balances the input into H, and
// starts Z as the identity, unless it is null. A block takes each matrix.
//
// In:  row-major matrices, and how much `balancing` to do.
// Out: H with a norm near one, Z, `orders`, a fresh `Record`, and the status.
//
// With `only_harmed` it starts over with just the matrices whose vectors balancing has harmed.
// If IS_SURVEYED, `scratch` holds the reports of general_survey.cuh on so many `strips`.
// `orders` gets 2 n integers a matrix: where each row came from, and the exponent that scaled it.
#include "_backends/gpu/core/scaling.cuh"
#include "_backends/gpu/core/status.cuh"
#include "_stages/balance/balance.cuh"
#include "_stages/balance/strip_report.cuh"

using Team = Block<THREADS>;
static_assert(sizeof(Record) == RECORD_BYTES);

// Whether balancing would plainly leave a times `scale` alone. It takes one pass to tell, where
// balancing itself takes n dependent steps.
XL_INLINE bool is_balanced(const Team& team, Matrix<const Scalar> a, int n, Real scale,
                           bool equalize) {
  bool balanced = true;
  XL_SHARE_OUT(k, team, 0, n) {
    Real column = 0, row = 0;
#pragma unroll 8
    for (int i = 0; i < n; ++i) {
      const Real weight = i == k ? 0 : scale;
      column += abs2(a(i, k) * weight), row += abs2(a(k, i) * weight);
    }
    balanced &= is_even(row, column, equalize);
  }
  return !team.any(!balanced);
}

XL_INLINE double column_norm(const Team& team, Matrix<const Scalar> a, int n) {
  double norm = 0;
  XL_SHARE_OUT(j, team, 0, n) {
    double sum = 0;
#pragma unroll 4
    for (int i = 0; i < n; ++i) sum += max_part(a(i, j));
    norm = larger(norm, sum);
  }
  return team.max(norm);
}

XL_INLINE void fill_padded(const Team& team, const Scalar* __restrict__ a, Real scale, int n,
                           int padded, Scalar* __restrict__ h, Scalar* __restrict__ z) {
  XL_SHARE_OUT_UNROLLED(8, k, team, 0, padded * padded) {
    const int i = unsigned(k) / padded, j = k - i * padded;
    h[k] = larger(i, j) < n ? a[i * n + j] * scale : Scalar(0);
    if (z) z[k] = Real(i == j);
  }
}

// Completes the record if the survey has left H and Z as they should be.
XL_INLINE bool adopt_survey(const Team& team, const StripReport* reports, int strips,
                            Record& record) {
  const Real peak = peak_of_strips(team, reports, strips);
  if (!is_finite(peak)) return false;
  GeneralSums<Real> sums{};
  bool balanced = true;
  XL_SHARE_OUT(k, team, 0, strips) {
    const GeneralSums<Real> part = reports[k].sums;
    sums.powers.first += part.powers.first, sums.powers.second += part.powers.second;
    sums.squares += part.squares, balanced &= reports[k].is_balanced;
  }
  if (team.any(!balanced)) return false;
  sums = {sums.powers.summed(team), team.sum(sums.squares)};
  if (team.rank == 0) record = {1, 0, 0, scaling_exponent(peak), {}, {}, sums};
  return true;
}

XL_KERNEL(THREADS)
balance_input(Record* records, Scalar* hs, int n, int padded, Scalar* zs, const Scalar* inputs,
              int* orders, int balancing, int only_harmed, Status* status, const Scalar* scratch,
              int scratch_stride, int strips) {
  const Team team{shared_memory<Scalar>()};
  Record& record = records[blockIdx.x];
  if (only_harmed && !record.is_harmed) {
    if (team.rank == 0) record.is_wanted = record.is_solved = 0;
    return;
  }
  const Matrix<const Scalar> a{own(inputs, n * n), n};
  const Matrix<Scalar> h{own(hs, padded * padded), padded};
  const auto start_orders = [&] {
    int *const origin = own(orders, 2 * n), *const exponents = origin + n;
    XL_SHARE_OUT(i, team, 0, n) origin[i] = i, exponents[i] = 0;
    return origin;
  };
  const auto* const reports = reinterpret_cast<const StripReport*>(own(scratch, scratch_stride));
  if (IS_SURVEYED && !only_harmed && adopt_survey(team, reports, strips, record)) {
    start_orders();
    if (team.rank == 0) status[blockIdx.x] = kSolved;
    return;
  }

  Real peak = 0;
  bool finite = true;
  XL_SHARE_OUT_UNROLLED(8, k, team, 0, n * n)
    peak = larger(peak, max_part(a.data[k])), finite &= is_finite(a.data[k]);
  if (team.any(!finite)) {
    if (team.rank == 0) record = {}, status[blockIdx.x] = kNotFinite;
    return;
  }
  peak = team.max(peak);
  const bool equalize = balancing == kPermuteAndEqualize;
  const bool balanced =
      balancing == kNoBalancing ||
      is_balanced(team, a, n, power_of_two<Real>(scaling_exponent(peak)), equalize);
  Record fresh{};
  fresh.is_wanted = 1;
  fresh.exponent = scaling_exponent(peak, balanced ? 0 : kBalancingExponent<Real>);
  fill_padded(team, a.data, power_of_two<Real>(fresh.exponent), n, padded, h.data,
              own(zs, padded * padded));
  int *const origin = start_orders(), *const exponents = origin + n;

  if (!balanced) {
    team.sync();
    const Span span = isolate_eigenvalues(team, h, n, origin);
    if (!zs) drop_isolated_couplings(team, h, n, span);
    if (equalize && equalize_norms(team, h, n, span, exponents) >= 2 && zs) {
      fresh.norms[0] = column_norm(team, a, n);
      fresh.norms[1] = column_norm(team, a.transposed(), n);
    }
    fresh.exponent += rescale(team, h, n);
  }
  team.sync();
  fresh.sums = GeneralSums<Real>::of(team, h, n);
  if (team.rank == 0) record = fresh, status[blockIdx.x] = kSolved;
}
