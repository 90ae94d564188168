// The launches that turn a Schur form T and its basis Z into the input's eigenvectors.
//
// blockIdx.x is the matrix, and blockIdx.y a group of THREADS columns unless said otherwise.
// Left vectors are the conjugated right ones of T mirrored in its antidiagonal; until they are
// normalized they stay in the mirrored order. `vectors` is the result, and until then scratch.
#include "core/team.cuh"
#include "large_general/product.cuh"
#include "large_general/substitution.cuh"

static_assert(THREADS % kTileColumns == 0);

#define VECTOR_PARAMETERS Record *records, Value *vectors, int n, int left

XL_INLINE Matrix<Scalar> schur_vectors(Value* vectors, int n) {
  return {reinterpret_cast<Scalar*>(own(vectors, 1LL * n * n)), n};
}

// This thread's vector. A conjugate pair goes to the thread of its first column.
struct OwnColumn {
  int k, mirrored;
  Value eigenvalue;
  bool paired, exists;

  XL_INLINE OwnColumn(const Value* eigenvalues, int n, bool left) {
    mirrored = blockIdx.y * THREADS + threadIdx.x;
    k = left ? n - 1 - mirrored : mirrored;
    exists = mirrored < n;
    eigenvalue = exists ? eigenvalues[k] : Value(0);
    paired = !kIsComplex<Scalar> && eigenvalue.im != 0;
    if (paired && (eigenvalue.im > 0) == left) exists = false;
    if (paired && left) --k, eigenvalue = conj(eigenvalue);
  }
};

// Writes the vectors of T, as far down as `multiply_by_basis` reads them.
XL_KERNEL(THREADS) substitute(VECTOR_PARAMETERS, const Scalar* ts, const Value* scaled_values) {
  if (!records[blockIdx.x].is_wanted) return;
  const OwnColumn column(own(scaled_values, n), n, left);
  if (!column.exists) return;
  Matrix<const Scalar> t{own(ts, 1LL * n * n), n};
  if (left) t = t.antitransposed(n);
  const PackedVector x{schur_vectors(vectors, n).from(0, column.mirrored), column.paired};
  int rows = smaller<int>(n, (blockIdx.y + 1) * THREADS);
  if (!kIsComplex<Scalar> && rows < n && !is_zero(t(rows, rows - 1))) ++rows;
  // A pair's second column may belong to the next tile.
  const int last_tile = (column.mirrored + column.paired) / kTileColumns;
  for (int i = rows; i < smaller(n, (last_tile + 1) * kTileColumns + 1); ++i) x.set(i, Real(0));
  Substitution(t, x, column.mirrored, column.eigenvalue).solve(rows);
}

// products = Z times the vectors of T. blockIdx.y and blockIdx.z count the tiles down and across.
XL_KERNEL(kProductThreads) multiply_by_basis(VECTOR_PARAMETERS, const Scalar* zs, Scalar* products) {
  if (!records[blockIdx.x].is_wanted) return;
  const int row = blockIdx.y * kTileRows, column = blockIdx.z * kTileColumns;
  Matrix<const Scalar> z{own(zs, 1LL * n * n), 1, n};
  if (left) z = z.with_columns_reversed(n);
  const int depth = smaller(n, column + kTileColumns + !kIsComplex<Scalar>);
  multiply_tile(*shared_memory<ProductStage>(),
                Matrix<Scalar>{own(products, 1LL * n * n), n}.from(row, column), Outcome::assign,
                z.from(row, 0), read_only(schur_vectors(vectors, n).from(0, column)),
                left ? Factor::conjugated : Factor::plain, {n - row, n - column, depth});
}

// Undoes the balancing, and gives each vector unit norm and a real largest entry.
XL_KERNEL(THREADS) normalize_vectors(VECTOR_PARAMETERS, Scalar* products, const Value* scaled_values,
                                     const int* orders) {
  if (!records[blockIdx.x].is_wanted) return;
  const OwnColumn column(own(scaled_values, n), n, left);
  if (!column.exists) return;
  const int *const origin = own(orders, 2 * n), *const exponents = origin + n;
  const PackedVector product{{own(products, 1LL * n * n) + column.mirrored, n}, column.paired};
  const auto entry = [&](int i) {
    const Value y = product[i] * power_of_two<Real>(left ? -exponents[i] : exponents[i]);
    return left && column.paired ? conj(y) : y;  // The product could not conjugate a packed pair.
  };
  Normalizer<Real> normalizer;
#pragma unroll 8
  for (int i = 0; i < n; ++i) normalizer.add(i, entry(i));
  const Value factor = normalizer.factor();

  const Matrix<Value> result{own(vectors, 1LL * n * n), n};
  for (int first = 0; first < n; first += kRowsAtOnce) {
    Value entries[kRowsAtOnce];
    int rows[kRowsAtOnce];
#pragma unroll
    for (int r = 0; r < kRowsAtOnce; ++r) {
      const int i = smaller(first + r, n - 1);
      entries[r] = entry(i) * factor, rows[r] = origin[i];
      if (i == normalizer.largest_index) entries[r].im = 0;
    }
#pragma unroll
    for (int r = 0; r < kRowsAtOnce; ++r) {
      result(rows[r], column.k) = entries[r];
      if (column.paired) result(rows[r], column.k + 1) = conj(entries[r]);
    }
  }
}

// Marks a matrix that balancing scaled unevenly as harmed if its residual passes 10 n eps |A|.
XL_KERNEL(THREADS) check_residual(VECTOR_PARAMETERS, const Scalar* inputs, const Value* values) {
  Record& record = records[blockIdx.x];
  if (!record.is_wanted || !record.is_scaled) return;
  const Block<THREADS> team{shared_memory<Scalar>()};
  Matrix<const Scalar> a{own(inputs, 1LL * n * n), n};
  if (left) a = a.transposed();
  Real bound = 0;
  XL_SHARE_OUT(j, team, 0, n) {
    Real column_norm = 0;
    for (int i = 0; i < n; ++i) column_norm += max_part(a(i, j));
    bound = larger(bound, 10 * n * Limits<Real>::eps * column_norm);
  }
  bound = team.max(bound);

  const int k = blockIdx.y * THREADS + threadIdx.x;
  if (k >= n) return;
  const Matrix<Value> v{own(vectors, 1LL * n * n), n};
  const auto entry = [&](int i) { return left ? conj(v(i, k)) : v(i, k); };
  Real residual = 0;
  for (int first = 0; first < n; first += kRowsAtOnce) {
    Value sums[kRowsAtOnce] = {};
    multiply_rows(sums, a, first, n - first, 0, n, entry);
#pragma unroll
    for (int r = 0; r < kRowsAtOnce; ++r)
      if (first + r < n) residual += abs1(sums[r] - own(values, n)[k] * entry(first + r));
  }
  // An overflow counts as harm, which costs time but never accuracy.
  if (!(residual <= bound && is_finite(bound))) record.is_harmed = 1;
}
