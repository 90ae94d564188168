// A product of the thin SVD's factors (factor_product.cuh), with a thread for each entry.
#include "_decompositions/svd/factor_product.cuh"

XL_KERNEL(THREADS, 2)
svd_product(PRODUCT_PARAMETERS, int product) {
  const long long place = (long long)blockIdx.x * THREADS + threadIdx.x;
  const long long matrix = place / (rows * (long long)columns);
  if (matrix >= batch) return;
  const long long entry = place - matrix * rows * columns;
  const int k = smaller(m, n), row = int(entry / columns), column = int(entry % columns);
  u += matrix * m * k, vh += matrix * k * n;

  // Both triangles of a Hermitian product come from the same operations.
  const bool is_mirrored = is_positive(product) && row > column;
  const long long i = is_mirrored ? column : row, j = is_mirrored ? row : column;
  const Weights weights(product, values + matrix * k, k, atol, rtol);
  Scalar sum = Scalar(0);
  for (long long l = 0; l < weights.kept; ++l) {
    const Scalar left = starts_with_u(product) ? u[i * k + l] : conj(vh[l * n + i]);
    const Scalar right = ends_with_vh(product) ? vh[l * n + j] : conj(u[j * k + l]);
    sum = multiply_add(left * weights[l], right, sum);
  }
  result[place] = is_mirrored                      ? conj(sum)
                  : is_positive(product) && i == j ? Scalar(real(sum))
                                                   : sum;
  if (entry == 0) weights.report(matrix, rank, status);
}
