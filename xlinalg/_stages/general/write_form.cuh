// Copies the Hessenberg or Schur forms of large matrices out of the workspace.
//
// In:  H and Z as record.cuh describes them, and where balancing took each row from.
// Out: the form at the input's scale, and unless `bases` is null, Q for which A = Q form Q^H.
// Who: a block of 8 x kSide threads for each tile. Shared memory: kSide (kSide + 1) scalars.
#include "_stages/general/record.cuh"

constexpr int kSide = 32;

XL_KERNEL(8 * kSide)
write_form(const Record* records, const Scalar* hs, int n, int padded, const Scalar* zs,
           const int* orders, Scalar* forms, Scalar* bases) {
  const Record& record = records[blockIdx.x];
  if (!record.is_wanted) return;
  const int top = blockIdx.y * kSide, left = blockIdx.z * kSide, lane = threadIdx.x % kSide;
  const Matrix<Scalar> tile{shared_memory<Scalar>(), kSide + 1};
  // Z is column-major, so its tile turns in shared memory.
  if (bases)
    for (int k = threadIdx.x / kSide; k < kSide; k += 8)
      if (left + k < n && top + lane < n)
        tile(lane, k) = own(zs, padded * padded)[(left + k) * padded + top + lane];
  __syncthreads();
  const int j = left + lane;
  for (int i = top + threadIdx.x / kSide; j < n && i < smaller(n, top + kSide); i += 8) {
    const Scalar entry = i <= j + 1 ? own(hs, padded * padded)[i * padded + j] : Scalar(0);
    own(forms, n * n)[i * n + j] = times_power_of_two(entry, -record.exponent);
    if (bases) own(bases, n * n)[own(orders, 2 * n)[i] * n + j] = tile(i - top, lane);
  }
}
