// Two launches that spare general_balance.cuh its passes over a matrix that needs no balancing.
// That kernel has one block for each matrix, which is too few for a short stack.
//
// In:  row-major matrices.
// Out: a `StripReport` in `scratch` for each kStrip rows and columns; H, scaled; Z, unless null.
// Who: a block for each strip.
#include "_backends/gpu/core/pack.cuh"
#include "_stages/balance/strip_report.cuh"

using Team = Block<THREADS>;
constexpr int kStrip = 32, kParts = THREADS / kStrip;

struct SurveyStage {
  alignas(16) unsigned char team_scratch[16 * Team::warps];
  Real rows[kParts][kStrip], columns[kParts][kStrip];
};
static_assert(sizeof(SurveyStage) <= SHARED_BYTES);

XL_KERNEL(THREADS)
find_peaks(const Scalar* inputs, int n, Scalar* scratch, int scratch_stride) {
  const Team team{shared_memory<SurveyStage>()->team_scratch};
  const Scalar* const a = own(inputs, n * n);
  const int first = blockIdx.y * kStrip;
  Real peak = 0;
  XL_SHARE_OUT_UNROLLED(8, k, team, first * n, smaller(n, first + kStrip) * n)
    peak = larger(peak, is_finite(a[k]) ? max_part(a[k]) : infinity<Real>());
  peak = team.max(peak);
  if (team.rank == 0)
    reinterpret_cast<StripReport*>(own(scratch, scratch_stride))[blockIdx.y].peak = peak;
}

XL_KERNEL(THREADS)
survey_strips(const Scalar* __restrict__ inputs, int n, Scalar* scratch, int scratch_stride,
              int padded, Scalar* __restrict__ hs, Scalar* __restrict__ zs, int balancing) {
  SurveyStage& stage = *shared_memory<SurveyStage>();
  const Team team{stage.team_scratch};
  auto* const reports = reinterpret_cast<StripReport*>(own(scratch, scratch_stride));
  const Real peak = peak_of_strips(team, reports, gridDim.y);
  if (!is_finite(peak)) return;
  const Real scale = power_of_two<Real>(scaling_exponent(peak));
  const Matrix<const Scalar> a{own(inputs, n * n), n};
  Scalar *const h = own(hs, padded * padded), *const z = own(zs, padded * padded);
  const int lane = team.rank % kStrip, part = team.rank / kStrip, k = blockIdx.y * kStrip + lane;
  const int end = k < padded ? padded * (part + 1) / kParts : 0;

  PowerSums<Scalar> sums;
  Real row = 0, column = 0, squares = 0;
#pragma unroll 4
  for (int i = padded * part / kParts; i < end; ++i) {
    const bool inside = larger(i, k) < n;
    const Scalar down = inside ? a(i, k) * scale : Scalar(0),
                 across = inside ? a(k, i) * scale : Scalar(0);
    h[i * padded + k] = down;
    if (z) z[i * padded + k] = Real(i == k);
    sums.second = multiply_add(down, across, sums.second), squares += abs2(down);
    if (i == k) sums.first = down;
    else column += abs2(down), row += abs2(across);
  }
  stage.rows[part][lane] = row, stage.columns[part][lane] = column;
  sums = sums.summed(team), squares = team.sum(squares);
  row = column = 0;
#pragma unroll
  for (int p = 0; p < kParts; ++p) row += stage.rows[p][lane], column += stage.columns[p][lane];
  const bool is_uneven = team.any(k < n && !is_even(row, column, balancing == kPermuteAndEqualize));
  if (team.rank > 0) return;
  reports[blockIdx.y].sums = {{sums.first, sums.second}, squares};
  reports[blockIdx.y].is_balanced = balancing == kNoBalancing || !is_uneven;
}
