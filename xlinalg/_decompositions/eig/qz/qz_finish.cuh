// The last steps for large pencils: the check, the values, and each side's vectors.
//
// In:  stored pencils in generalized Schur form.
// Out: the results and the statuses.
// Who: blockIdx.x is the pencil. A thread has a vector or a row, along blockIdx.y too.
#include "_decompositions/eig/qz/qz_stored.cuh"
#include "_decompositions/eig/qz/qz_vectors.cuh"

XL_KERNEL(THREADS)
write_values(QZ_STACK_PARAMETERS, int is_homogeneous, Value* values) {
  StoredPencil stored = QZ_STORED(blockIdx.x);
  const Block<THREADS> team{shared_memory<void>()};
  if (team.any(!stored.resume())) return;
  const Pencil& p = stored.pencil;
  const Record& record = *stored.record;
  const auto fail = [&](Status reason) {
    if (team.rank == 0) *stored.status = reason;
  };
  if (!record.has_converged) return fail(kNotConverged);
  if (team.any(!record.sums.agree_with(PencilSums::of(team, p, true), n)))
    return fail(kInconsistent);
  write_pencil_values(team, p, record.scaling, is_homogeneous,
                      values + 1LL * blockIdx.x * n * (1 + is_homogeneous));
  if (p.has_vectors()) unify_scales(team, p, record.scaling);
}

XL_INLINE Share grid_share() {
  return {int(blockIdx.y * blockDim.x + threadIdx.x), int(gridDim.y * blockDim.x)};
}

XL_KERNEL(THREADS)
substitute(QZ_STACK_PARAMETERS, int is_left) {
  StoredPencil stored = QZ_STORED(blockIdx.x);
  if (!stored.resume()) return;
  find_form_vectors<true>(grid_share(), {stored.pencil, is_left != 0}, stored.record->scaling,
                          {is_left ? stored.left : stored.right, n});
}

XL_KERNEL(THREADS)
multiply_by_basis(QZ_STACK_PARAMETERS, int is_left) {
  StoredPencil stored = QZ_STORED(blockIdx.x);
  if (!stored.resume()) return;
  XL_SHARE_OUT(i, grid_share(), 0, n)
    transform_row<true>({stored.pencil, is_left != 0}, i,
                        {is_left ? stored.left : stored.right, n});
}

XL_KERNEL(THREADS)
write_vectors(QZ_STACK_PARAMETERS, int is_left) {
  StoredPencil stored = QZ_STORED(blockIdx.x);
  if (!stored.resume()) return;
  if (!write_pencil_vectors(grid_share(), {stored.pencil, is_left != 0},
                            is_left ? stored.rows : stored.columns,
                            {is_left ? stored.left : stored.right, n}))
    *stored.status = kInconsistent;
}
