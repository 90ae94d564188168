// The launches that turn a Schur form T and its basis Z into the input's eigenvectors.
//
// In:  T and Z of each solved matrix (record.cuh), its scaled values, and balancing's `orders`.
// Out: `vectors`; a status if one is not finite; `is_harmed` if balancing spoilt them. T is
//      overwritten.
//
// A block has kTile threads, and blockIdx.y counts groups of columns. Left vectors are the
// conjugated right ones of T mirrored in its antidiagonal; until they are normalized they stay in
// the mirrored order. `vectors` is the result, and until then holds the vectors of T.
#include "_decompositions/eig/substitution.cuh"

#define VECTOR_PARAMETERS Record *records, Scalar *hs, int n, int padded, Value *vectors, int left

XL_INLINE Matrix<Scalar> schur_vectors(Value* vectors, int n) {
  return {reinterpret_cast<Scalar*>(own(vectors, n * n)), n};
}

// A thread's vector. A conjugate pair goes to the thread of its first column.
struct OwnColumn {
  int k;  // its place in the result
  Value eigenvalue;
  bool paired, exists;

  XL_INLINE OwnColumn(const Value* eigenvalues, int n, bool left, int mirrored, int end) {
    k = left ? n - 1 - mirrored : mirrored;
    exists = mirrored < end;
    eigenvalue = exists ? eigenvalues[k] : Value(0);
    paired = !kIsComplex<Scalar> && eigenvalue.im != 0;
    if (paired && (eigenvalue.im > 0) == left) exists = false;
    if (paired && left) --k, eigenvalue = conj(eigenvalue);
  }
};

// The columns of one block. The longest start first.
struct ColumnGroup {
  Matrix<const Scalar> t;
  int first, end;

  XL_INLINE ColumnGroup(const Scalar* hs, int n, int padded, bool left)
      : t{own(hs, padded * padded), padded} {
    if (left) t = t.antitransposed(n);
    // A real group leaves room for the pair that would straddle its edge.
    const auto edge = [&](int group) {
      const int column = group == 0 ? 0 : kTile + (group - 1) * (kTile - !kIsComplex<Scalar>);
      return column < n ? column - continues_block(t, column) : n;
    };
    const int group = gridDim.y - 1 - blockIdx.y;
    first = edge(group), end = edge(group + 1);
  }
};

// Sums up what the solved rows contribute to a panel. blockIdx.z counts its tiles of rows.
XL_KERNEL(kTile, RESIDENT_BLOCKS)
sum_solved_rows(VECTOR_PARAMETERS, int near_top, int height) {
  if (!records[blockIdx.x].is_solved) return;
  const auto [t, first, end] = ColumnGroup(hs, n, padded, left);
  const RowPanel panel(t, n, near_top, height);
  const int row = panel.top + blockIdx.z * kTile, rows = panel.end - row, depth = end - panel.end;
  if (rows <= 0 || depth <= 0) return;
  const Matrix<Scalar> x = schur_vectors(vectors, n);
  multiply_operands<Scalar>(Factor<true>{t.from(row, panel.end).transposed(), depth, rows},
                            Factor<false>{read_only(x.from(panel.end, first)), depth, end - first},
                            depth, Result<Scalar>{&x(row, first), n, rows, end - first});
}

// Writes a panel of the vectors of T, and zeros as far down as `multiply_by_basis` reads them.
XL_KERNEL(kTile, RESIDENT_BLOCKS)
substitute(VECTOR_PARAMETERS, int near_top, int height, const Value* scaled_values) {
  if (!records[blockIdx.x].is_solved) return;
  const auto [t, first, end] = ColumnGroup(hs, n, padded, left);
  const int mirrored = first + threadIdx.x;
  const Matrix<Scalar> x = schur_vectors(vectors, n);
  if (near_top == 0 && mirrored < end)
    for (int i = end; i < smaller(n, round_down(mirrored, kTile) + kTile + 1); ++i)
      x(i, mirrored) = 0;
  const OwnColumn column(own(scaled_values, n), n, left, mirrored, end);
  solve_columns(*shared_memory<TileStage>(), t, x, {t, n, near_top, height}, first, end,
                column.exists, column.eigenvalue);
}

// Multiplies Z by the vectors of T, into the memory of T. blockIdx.z counts the tiles of rows.
XL_KERNEL(kTile, RESIDENT_BLOCKS)
multiply_by_basis(VECTOR_PARAMETERS, const Scalar* zs) {
  if (!records[blockIdx.x].is_solved) return;
  const int row = blockIdx.z * kTile, column = blockIdx.y * kTile;
  Matrix<const Scalar> z{own(zs, padded * padded), 1, padded};
  if (left) z = z.with_columns_reversed(n);
  const int depth = smaller(n, column + kTile + !kIsComplex<Scalar>);
  const Matrix<const Scalar> x = read_only(schur_vectors(vectors, n));
  Scalar* const corner = own(hs, padded * padded) + row * padded + column;
  multiply_operands<Scalar>(Factor<false>{z.from(row, 0).transposed(), depth, n - row},
                            Factor<false>{x.from(0, column), depth, n - column, bool(left)}, depth,
                            Result<Scalar>{corner, padded, n - row, n - column});
}

// Undoes the balancing, and gives each vector unit norm and a real largest entry.
XL_KERNEL(kTile)
normalize_vectors(VECTOR_PARAMETERS, const Value* scaled_values, const int* orders,
                  Status* status) {
  constexpr int kRowsAtOnce = 8;
  if (!records[blockIdx.x].is_solved) return;
  const int mirrored = blockIdx.y * kTile + threadIdx.x;
  const OwnColumn column(own(scaled_values, n), n, left, mirrored, n);
  if (!column.exists) return;
  const int *const origin = own(orders, 2 * n), *const exponents = origin + n;
  const PackedVector product{{own(hs, padded * padded) + mirrored, padded}, column.paired};
  const auto entry = [&](int i) {
    const Value y = product[i] * power_of_two<Real>(left ? -exponents[i] : exponents[i]);
    return left && column.paired ? conj(y) : y;  // The product could not conjugate a packed pair.
  };
  Normalizer<Real> normalizer;
#pragma unroll 8
  for (int i = 0; i < n; ++i) normalizer.add(i, entry(i));
  const Value factor = normalizer.factor();
  if (!is_finite(factor)) status[blockIdx.x] = kInconsistent;

  const Matrix<Value> result{own(vectors, n * n), n};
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
// A real A multiplies the vectors' real and imaginary parts, so a group then has half as many.
XL_KERNEL(kTile, RESIDENT_BLOCKS)
check_residual(VECTOR_PARAMETERS, const Scalar* inputs, const Value* values) {
  constexpr int kParts = sizeof(Value) / sizeof(Scalar), kVectors = kTile / kParts;
  Record& record = records[blockIdx.x];
  if (!record.is_solved || record.norms[left] == 0) return;
  TileStage& stage = *shared_memory<TileStage>();
  const Matrix<const Scalar> a{own(inputs, n * n), n};
  const Matrix<Value> v{own(vectors, n * n), n};
  const int first = blockIdx.y * kVectors, k = first + threadIdx.x;
  const Matrix<const Scalar> parts{reinterpret_cast<Scalar*>(&v(0, first)), kParts * n};
  const bool has_vector = threadIdx.x < kVectors && k < n;
  const Value value = has_vector ? own(values, n)[k] : Value(0);
  const PackedVector product{stage.tile().from(0, kParts * threadIdx.x), true};

  Real residual = 0;
  for (int row = 0; row < n; row += kTile) {
    stage.multiply(Factor<true>{(left ? a : a.transposed()).from(0, row), n, n - row, bool(left)},
                   Factor<false>{parts, n, kParts * (n - first)});
    if (has_vector)
#pragma unroll 4
      for (int i = row; i < smaller(n, row + kTile); ++i)
        residual += abs1(product[i - row] - (left ? conj(value) : value) * v(i, k));
  }
  // An overflow counts as harm, which costs time but never accuracy.
  const double bound = 10.0 * n * Limits<Real>::eps * record.norms[left];
  if (!(residual <= bound && is_finite(bound))) record.is_harmed = 1;
}
