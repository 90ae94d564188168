// f(A) = V f(w) V^H for a real f, and stacks of order n <= CAPACITY.
//
// In:  V and f(w).
// Out: f(A).
// Who: a block for MATRICES matrices.
//
// V has any strides. `mapped` = f(w) and the result are contiguous. Shared memory: one buffer of
// small_tiles.cuh.
#include "_derivatives/small_tiles.cuh"

struct ScaledColumns {
  Matrix<Scalar> matrix;
  const Real* factors;
  XL_INLINE Scalar operator()(int i, int j) const { return matrix(i, j) * factors[j]; }
};

XL_KERNEL(kThreads)
function_value(const Scalar* v, long long v_matrix, long long v_row, long long v_column,
               int v_conjugated, long long batch, int n, const Real* mapped, Scalar* result) {
  Scalar* const buffer = shared_memory<Scalar>();
  stage({v, v_matrix, v_row, v_column, v_conjugated}, batch, n, buffer);
  __syncthreads();
  const long long index = stack_index(own_place());
  if (index >= batch) return;
  const Matrix<Scalar> basis = own_matrix(buffer);
  multiply_into({result + index * n * n, n}, ScaledColumns{basis, mapped + index * n},
                Adjoint{basis}, n);
}
