// Z = X Y for stacks of n x n matrices, n <= CAPACITY.
//
// In:  X and Y, each as an address, three strides and a flag.
// Out: Z.
// Who: a block for MATRICES matrices.
//
// X and Y have any strides, and either may be conjugated. Z is contiguous. Shared memory: two
// buffers of small_tiles.cuh.
#include "_derivatives/small_tiles.cuh"

XL_KERNEL(kThreads)
small_product(const Scalar* x, long long x_matrix, long long x_row, long long x_column,
              int x_conjugated, const Scalar* y, long long y_matrix, long long y_row,
              long long y_column, int y_conjugated, long long batch, int n, Scalar* z) {
  Scalar* const buffers = shared_memory<Scalar>();
  stage({x, x_matrix, x_row, x_column, x_conjugated}, batch, n, buffers);
  stage({y, y_matrix, y_row, y_column, y_conjugated}, batch, n, buffers + kBuffer);
  __syncthreads();
  const long long index = stack_index(own_place());
  if (index < batch)
    multiply_into({z + index * n * n, n}, own_matrix(buffers), own_matrix(buffers + kBuffer), n);
}
