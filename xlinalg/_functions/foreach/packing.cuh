// Moves Hermitian matrices of differing orders into one padded stack, and their results out of it.
//
// In:  a table with a `Place` for each matrix.
// Out: `pad` gives diag(A, D), with the D of `values_above` in _stages/triangle.py. `crop` gives
//      each matrix's own values and vectors, one matrix after another. `vectors` may be null.
// Who: a block for each matrix. Shared memory: 16 bytes for each warp.
#include "_backends/gpu/core/matrix.cuh"
#include "_backends/gpu/core/team.cuh"

struct Place {
  const Scalar* matrix;
  long long n, first_value, first_entry;
};

// Of the whole matrix for which a triangle stands.
XL_INLINE Real one_norm(Block<THREADS> block, Matrix<const Scalar> triangle, int n) {
  Real norm = 0;
  XL_SHARE_OUT(j, block, 0, n) {
    Real sum = abs1(real(triangle(j, j)));
#pragma unroll 4
    for (int i = 0; i < n; ++i)
      if (i != j) sum += magnitude(triangle(larger(i, j), smaller(i, j)));
    norm = larger(norm, sum);
  }
  return block.max(norm);
}

XL_KERNEL(THREADS)
pad(const Place* table, int order, int lower, Scalar* padded) {
  const Block<THREADS> block{shared_memory<Real>()};
  const Place place = table[blockIdx.x];
  const int n = int(place.n);
  const Matrix<const Scalar> a{place.matrix, n};
  const Real norm = one_norm(block, lower ? a : a.transposed(), n);
  padded += 1LL * blockIdx.x * order * order;
  XL_SHARE_OUT_UNROLLED(4, entry, block, 0, order * order) {
    const int i = entry / order, j = entry % order;
    const Real above = (norm == 0 ? 1 : norm) * (Real(1.125) + Real(i) / Real(8 * order));
    padded[entry] = i < n && j < n ? a(i, j) : Scalar(i == j ? above : 0);
  }
}

XL_KERNEL(THREADS)
crop(const Place* table, int order, const Real* padded_values, const Scalar* padded_vectors,
     Real* values, Scalar* vectors) {
  const Block<THREADS> block{nullptr};
  const Place place = table[blockIdx.x];
  const int n = int(place.n);
  XL_SHARE_OUT(i, block, 0, n) {
    values[place.first_value + i] = padded_values[1LL * blockIdx.x * order + i];
  }
  if (!vectors) return;
  const Matrix<const Scalar> padded{padded_vectors + 1LL * blockIdx.x * order * order, order};
  XL_SHARE_OUT_UNROLLED(4, entry, block, 0, n * n) {
    vectors[place.first_entry + entry] = padded(entry / n, entry % n);
  }
}
