// The launch that takes a Hessenberg matrix to Schur form, and writes its eigenvalues.
//
// In:  H in Hessenberg form, and Z, for each wanted matrix.
// Out: their Schur form and its basis, the values, and either `is_solved` or a failed status.
// Who: a leading block for each matrix, and gridDim.y - 1 helpers.
//
// `zs` is null where only those are wanted. `scaled_values` gets them as H has them.
// Each matrix's `scratch` is for its `Workers`. The launcher provides SHARED_BYTES,
// and JOB_BYTES of scratch beside the log of a long sweep.
#include "_backends/gpu/core/status.cuh"
#include "_stages/qr_iteration/single_bulge.cuh"
#include "_stages/qr_iteration/iteration.cuh"

static_assert(sizeof(IterationStage) <= SHARED_BYTES && Workers::kScratchBytes <= JOB_BYTES);

XL_KERNEL(THREADS, RESIDENT_BLOCKS)
iterate_to_schur(Record* records, Scalar* hs, int n, int padded, Scalar* zs, Scalar* scratch,
                 int scratch_stride, Value* scaled_values, Value* values, Status* status,
                 int postponed_rows, int least_window, int rows_per_window_row, int beside_from) {
  Record& record = records[blockIdx.x];
  if (!record.is_wanted) return;
  IterationStage& stage = *shared_memory<IterationStage>();
  Workers workers{{{own(hs, padded * padded), padded}, own(zs, padded * padded), n},
                  stage.transformation,
                  own(scratch, scratch_stride),
                  record.roster,
                  stage.helpers_slot,
                  postponed_rows};
  Value* const eigenvalues = own(scaled_values, n);
  if (!workers.is_leader()) {
    workers.help(deflation_by(workers, eigenvalues));
  } else if (iterate(stage, workers, {least_window, rows_per_window_row, beside_from},
                     eigenvalues)) {
    const Team team{stage.team_scratch};
    XL_SHARE_OUT(k, team, 0, n) {
      own(values, n)[k] = unscaled_eigenvalue<Scalar>(eigenvalues[k], -record.exponent);
      // Later launches find the 2 x 2 blocks from either H or the values, so the two must agree.
      if (k > 0 && (kIsComplex<Scalar> || eigenvalues[k].im >= 0)) workers.matrices.h(k, k - 1) = 0;
    }
    const bool is_consistent = record.sums.agree_with(team, eigenvalues, n);
    if (team.rank == 0) record.is_solved = is_consistent;
    if (team.rank == 0 && !is_consistent) status[blockIdx.x] = kInconsistent;
  } else if (threadIdx.x == 0) {
    status[blockIdx.x] = kNotConverged;
  }
  workers.leave();
}
