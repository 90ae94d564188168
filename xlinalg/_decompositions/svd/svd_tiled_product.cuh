// A product of the thin SVD's factors (factor_product.cuh), with a block for each tile.
#include "_backends/gpu/core/product.cuh"
#include "_decompositions/svd/factor_product.cuh"

// U or Vh from one of its rows or columns on. It is conjugated on the side that is not its own.
template <bool IsU, bool IsFirst>
struct Factor : Stored<Scalar, IsU> {
  const Weights weights;

  XL_INLINE Factor(const Scalar* u, const Scalar* vh, int n, int first, int end,
                   const Weights& weights)
      : Stored<Scalar, IsU>{IsU ? u + 1LL * first * weights.k : vh + first, IsU ? weights.k : n,
                            weights.kept, end - first},
        weights(weights) {}

  XL_INLINE Scalar operator()(int k, int index) const {
    Scalar entry = Stored<Scalar, IsU>::operator()(k, index);
    if (IsFirst && k < weights.kept) entry *= weights[k];
    return IsU == IsFirst ? entry : conj(entry);
  }
};

// A Hermitian product gets its lower triangle from the upper.
struct FactorProduct {
  Scalar* entries;
  int rows, columns, top, left;

  XL_INLINE bool contains(int m, int n) const { return top + m < rows && left + n < columns; }
  XL_INLINE Scalar load(int, int) const { return Real(0); }
  XL_INLINE void store(int m, int n, Scalar, Scalar sum) const {
    const long long i = top + m, j = left + n;
    if (!is_positive(PRODUCT)) entries[i * columns + j] = sum;
    else if (i == j) entries[i * columns + j] = real(sum);
    else if (i < j) entries[i * columns + j] = sum, entries[j * columns + i] = conj(sum);
  }
};

XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
svd_tiled_product(PRODUCT_PARAMETERS) {
  const ProductTile tile(rows, columns);
  if (is_positive(PRODUCT) && tile.column + kTileColumns <= tile.row) return;
  const long long matrix = tile.problem;
  const int k = smaller(m, n);
  u += matrix * m * k, vh += matrix * k * n;
  const Weights weights(PRODUCT, values + matrix * k, k, atol, rtol);
  if (tile.row + tile.column + threadIdx.x == 0) weights.report(matrix, rank, status);
  multiply_operands<Scalar>(
      Factor<starts_with_u(PRODUCT), true>(u, vh, n, tile.row, rows, weights),
      Factor<!ends_with_vh(PRODUCT), false>(u, vh, n, tile.column, columns, weights), weights.kept,
      FactorProduct{result + matrix * rows * columns, rows, columns, tile.row, tile.column});
}
