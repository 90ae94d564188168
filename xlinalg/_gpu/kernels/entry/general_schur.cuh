// The launches that take a Hessenberg matrix to Schur form, H <- Q^H H Q and Z <- Z Q.
//
// blockIdx.x is the matrix. H is row-major. Z is column-major, or null where only the eigenvalues
// are wanted. SHARED_BYTES is what the launcher gives `iterate_to_schur`.
#include "core/status.cuh"
#include "large_general/iteration.cuh"

static_assert(sizeof(IterationStage<THREADS>) <= SHARED_BYTES);

#define SCHUR_PARAMETERS \
  Record *records, Scalar *hs, Scalar *zs, Scalar *scratch, long long scratch_stride, int n

// With `values`, iterates to the end and writes the results. Without, takes one iteration, and
// `catch_up_lines` must follow.
XL_KERNEL(THREADS, BLOCKS) iterate_to_schur(SCHUR_PARAMETERS, Value* scaled_values, Value* values,
                                            Status* status) {
  Record record = records[blockIdx.x];
  if (!record.is_wanted) return;
  auto& stage = *shared_memory<IterationStage<THREADS>>();
  auto& transformations = *reinterpret_cast<Transformations*>(own(scratch, scratch_stride));
  const Block<THREADS> team{stage.team_scratch};
  Scalar* const h = own(hs, 1LL * n * n);
  Value* const eigenvalues = own(scaled_values, n);

  record.window_size = record.sweep.bulges = 0;
  // Bounded: an iteration lowers `unconverged` or raises `stalls`.
  while (record.unconverged > 0 && record.stalls < kMostStalls) {
    iterate(stage, {h, n}, record, eigenvalues, transformations);
    if (!values) break;
    team.sync();
    catch_up<THREADS>(stage.catch_up, h, own(zs, 1LL * n * n), n, record, transformations, 0, 2 * n);
  }
  team.sync();
  if (!values) {
    if (team.rank == 0) records[blockIdx.x] = record;
  } else if (record.unconverged > 0) {
    if (team.rank == 0) status[blockIdx.x] = kNotConverged, records[blockIdx.x].is_wanted = 0;
  } else {
    const int exponent = records[blockIdx.x].exponent;
    XL_SHARE_OUT(k, team, 0, n) own(values, n)[k] = times_power_of_two(eigenvalues[k], -exponent);
  }
}

// blockIdx.y counts the groups of CATCH_UP_THREADS lines.
XL_KERNEL(CATCH_UP_THREADS) catch_up_lines(SCHUR_PARAMETERS) {
  const Record record = records[blockIdx.x];
  if (!record.is_wanted) return;
  const int begin = blockIdx.y * CATCH_UP_THREADS;
  catch_up<CATCH_UP_THREADS>(*shared_memory<CatchUpStage>(), own(hs, 1LL * n * n),
                             own(zs, 1LL * n * n), n, record,
                             *reinterpret_cast<Transformations*>(own(scratch, scratch_stride)),
                             begin, smaller(begin + CATCH_UP_THREADS, 2 * n));
}
