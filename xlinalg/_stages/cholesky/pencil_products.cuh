// The matrix products of a large pencil's reduction. A block computes one tile of one product.
//
// In:  `factors`, and each a or the vectors of its standard problem.
// Out: one triangle of the standard problem, or the pencil's vectors.
//
// `factors` holds a `FactorPair` for each matrix, or with `shared` one for all. G is its L if
// `lower`, and otherwise its U. Of T = A G and of G^H T only the triangle that G has is computed,
// which is a quarter of the work of two full products.
#include "_backends/gpu/core/product.cuh"
#include "_stages/cholesky/pencil_operands.cuh"

// The values of k that meet a tile's indices in a triangular operand.
struct Depths {
  int first, count;

  XL_INLINE Depths(bool from_index, int first_index, int indices, int n)
      : first(from_index ? first_index : 0),
        count(from_index ? n - first : smaller(n, first_index + indices)) {}
};

// A triangular operand. It has entries where k >= index if `from_index`, and else where k <= index.
template <bool AlongDepth, bool Conjugated = false>
struct Triangle {
  static constexpr bool kAlongDepth = AlongDepth;
  const Scalar* data;
  long long ld;
  int n;
  bool from_index;
  int first_k, first_index;

  XL_INLINE Scalar operator()(int k, int index) const {
    k += first_k, index += first_index;
    if (k >= n || index >= n || (from_index ? k < index : k > index)) return Real(0);
    const Scalar entry = data[AlongDepth ? index * ld + k : k * ld + index];
    return Conjugated ? conj(entry) : entry;
  }
};

struct GivenRows {
  static constexpr bool kAlongDepth = true;
  GivenMatrix a;
  int first_k, first_row;

  XL_INLINE Scalar operator()(int k, int row) const { return a(first_row + row, first_k + k); }
};

// The finished panel first <= k < end, with U's rows above `end` and L's from there on.
struct PanelRows {
  static constexpr bool kAlongDepth = false;
  FactorPair<const Scalar> pair;
  int n, first, end, first_row;

  XL_INLINE Scalar operator()(int k, int row) const {
    k += first, row += first_row;
    if (row >= n || (row > k && row < end)) return Real(0);
    return (row < end ? pair.upper : pair.lower)[k * pair.ld + row];
  }
};

// The columns of `rest` from `end` on. The panel's own rows of the identity start here, from zero;
// the later ones are left out.
struct Remainder : Result<Scalar, true> {
  int end, first_column, first_row;

  XL_INLINE bool contains(int column, int row) const {
    const unsigned i = first_row + row, j = first_column + column;
    return Result::contains(column, row) && (int(i) < end || i / PANEL >= j / PANEL);
  }
  XL_INLINE Scalar load(int column, int row) const {
    const bool starts = first_row + row < end && first_row + row >= end - PANEL;
    return starts ? Scalar(0) : Result::load(column, row);
  }
};

// A result of which one triangle is wanted. A warp whose part lies outside it has no work.
struct TriangularResult : Result<Scalar> {
  static constexpr unsigned kWarpRows = 8 * LANE_ROWS;
  bool lower;
  int first_row, first_column;

  XL_INLINE bool contains(int row, int column) const {
    const unsigned i = (first_row + row) / kWarpRows, j = (first_column + column) / kWarpRows;
    return Result::contains(row, column) && (lower ? i >= j : i <= j);
  }
};

// A tile of a product whose result is row-major, n x `columns`.
struct Tile : ProductTile {
  int n, columns;

  XL_INLINE Tile(int order, int width) : ProductTile(order, width), n(order), columns(width) {}
  XL_INLINE long long start() const { return 1LL * problem * n * columns; }
  XL_INLINE bool misses_triangle(bool lower) const {
    return lower ? row + kTileRows <= column : column + kTileColumns <= row;
  }
  XL_INLINE const Scalar* factor(const Scalar* factors, bool shared, bool lower) const {
    const FactorPair<const Scalar> pair(factors, shared ? 0 : problem, n);
    return lower ? pair.lower : pair.upper;
  }
  XL_INLINE Result<Scalar> in(Scalar* results) const {
    return {results + start() + 1LL * row * columns + column, columns, n - row, columns - column};
  }
  XL_INLINE TriangularResult in(Scalar* results, bool lower) const {
    return {in(results), lower, row, column};
  }
};

// See pencil_panels.cuh. `rest` is column-major, so the product's rows are its columns.
XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
update(const Scalar* factors, int n, int first, int end, Scalar* rest) {
  const ProductTile tile(n - end, n);
  const int column = end + tile.row, row = tile.column;
  if (row >= end && row + kTileColumns <= column) return;
  const FactorPair<const Scalar> pair(factors, tile.problem, n);
  Scalar* const corner = rest + (1LL * tile.problem * n + column) * n + row;
  multiply_operands<Scalar>(Triangle<false, true>{pair.lower, pair.ld, n, false, first, column},
                            PanelRows{pair, n, first, end, row}, end - first,
                            Remainder{{corner, n, n - column, n - row}, end, column, row});
}

// T = A G
XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
times_factor(const Scalar* factors, int n, int shared, int lower, const Scalar* a, int a_is_lower,
             Scalar* t) {
  const Tile tile(n, n);
  if (tile.misses_triangle(lower)) return;
  const Depths k(lower, tile.column, kTileColumns, n);
  multiply_operands<Scalar>(
      GivenRows{GivenMatrix(a, tile.problem, n, a_is_lower), k.first, tile.row},
      Triangle<true>{tile.factor(factors, shared, lower), n + 1, n, bool(lower), k.first,
                     tile.column},
      k.count, tile.in(t, lower));
}

// G^H T
XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
adjoint_times(const Scalar* factors, int n, int shared, int lower, const Scalar* t,
              Scalar* reduced) {
  const Tile tile(n, n);
  if (tile.misses_triangle(lower)) return;
  const Depths k(lower, tile.row, kTileRows, n);
  multiply_operands<Scalar>(
      Triangle<true, true>{tile.factor(factors, shared, lower), n + 1, n, bool(lower), k.first,
                           tile.row},
      Triangle<false>{t + tile.start(), n, n, bool(lower), k.first, tile.column}, k.count,
      tile.in(reduced, lower));
}

// G Y, for the n x count vectors Y of the reduced problem.
XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
restore(const Scalar* factors, int n, int shared, int lower, const Scalar* y, int count,
        Scalar* vectors) {
  const Tile tile(n, count);
  const Depths k(!lower, tile.row, kTileRows, n);
  y += tile.start() + 1LL * k.first * count + tile.column;
  multiply_operands<Scalar>(
      Triangle<false>{tile.factor(factors, shared, lower), n + 1, n, !lower, k.first, tile.row},
      Stored<Scalar>{y, count, k.count, count - tile.column}, k.count, tile.in(vectors));
}
