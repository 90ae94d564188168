// A product of the thin SVD's factors, with a thread for each entry.
//
// In:  row-major U and Vh and descending values, which for a failed matrix may be anything. For
//      the inverse, the bits of two doubles: values up to atol + rtol * the largest are dropped.
// Out: the row-major product, of `rows` x `columns`; the number of values kept, unless `rank` is
//      null; and kOverflowed for a solved matrix whose values or weights are out of range.
#include "_backends/gpu/core/scalar.cuh"
#include "_backends/gpu/core/status.cuh"

// U V^H, V S V^H, U S U^H and V S^+ U^H, as `Product` in kernels.py.
enum Product { kUnitary, kRightPositive, kLeftPositive, kInverse };

XL_KERNEL(THREADS, 2)
svd_product(const Scalar* u, const Real* values, const Scalar* vh, long long batch, int m, int n,
            int product, int rows, int columns, long long atol, long long rtol, Scalar* result,
            Real* rank, Status* status) {
  const long long place = (long long)blockIdx.x * THREADS + threadIdx.x;
  const long long matrix = place / (rows * (long long)columns);
  if (matrix >= batch) return;
  const long long entry = place - matrix * rows * columns;
  const int k = smaller(m, n), row = int(entry / columns), column = int(entry % columns);
  u += matrix * m * k, values += matrix * k, vh += matrix * k * n;

  // Both triangles of a Hermitian product come from the same operations.
  const bool is_positive = product == kRightPositive || product == kLeftPositive;
  const bool is_mirrored = is_positive && row > column;
  const int i = is_mirrored ? column : row, j = is_mirrored ? row : column;
  const bool starts_with_u = product == kUnitary || product == kLeftPositive;
  const bool ends_with_vh = product == kUnitary || product == kRightPositive;
  const Real cutoff =
      multiply_add(Real(__longlong_as_double(rtol)), values[0], Real(__longlong_as_double(atol)));
  Scalar sum = Scalar(0);
  Real weight = 1;
  int kept = 0;
  for (; kept < k && (product != kInverse || values[kept] > cutoff); ++kept) {
    if (product != kUnitary) weight = is_positive ? values[kept] : 1 / values[kept];
    const Scalar left = starts_with_u ? u[i * k + kept] : conj(vh[kept * n + i]);
    const Scalar right = ends_with_vh ? vh[kept * n + j] : conj(u[j * k + kept]);
    sum = multiply_add(left * weight, right, sum);
  }
  result[place] = is_mirrored ? conj(sum) : is_positive && i == j ? Scalar(real(sum)) : sum;
  if (entry != 0) return;
  if (rank) rank[matrix] = kept;
  // In single precision, a value above so low a cutoff may have been flushed to zero.
  const Real tiny = Limits<Real>::tiny;
  const bool may_have_lost = sizeof(Real) == 4 && kept < k && cutoff < tiny && values[0] > 0 &&
                             values[0] < tiny / Limits<Real>::eps;
  if (status[matrix] == kSolved && (may_have_lost || !is_finite(values[0]) || !is_finite(weight)))
    status[matrix] = kOverflowed;
}
