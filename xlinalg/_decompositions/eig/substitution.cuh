// Eigenvectors of a Schur form in global memory, by blocked back-substitution. LAPACK's xTREVC3.
//
// In: t, scaled to a norm near one. Out: the columns of x, with a conjugate pair of a real t as its
// real and imaginary parts in two. A block of kTile threads takes up to kTile columns. For each run
// of rows it multiplies by what is solved, and then each thread finishes one vector or pair.
#pragma once
#include "_decompositions/eig/eigenvectors.cuh"
#include "_stages/general/tile_operands.cuh"

// A complex vector in one column of a complex matrix, or in one or two columns of a real one.
struct PackedVector {
  Matrix<Scalar> x;
  bool paired;

  XL_INLINE Value operator[](int i) const {
    if constexpr (kIsComplex<Scalar>) return x(i, 0);
    else return {real(x(i, 0)), paired ? real(x(i, 1)) : Real(0)};
  }
  XL_INLINE void set(int i, Value entry) const {
    x(i, 0) = as_scalar(entry);
    if (!kIsComplex<Scalar> && paired) x(i, 1) = entry.im;
  }
  XL_INLINE void shrink(int first, int end, Real factor) const {
#pragma unroll 1
    for (int i = first; i < end; ++i) set(i, (*this)[i] * factor);
  }
};

// Whether row i is the second of a 2 x 2 block.
XL_INLINE bool continues_block(Matrix<const Scalar> t, int i) {
  return !kIsComplex<Scalar> && i > 0 && !is_zero(t(i, i - 1));
}

// One vector's entries in a run of rows. On entry, x holds what the later rows contribute to them.
class RunSubstitution {
 public:
  // The factor by which the vector's later entries must shrink.
  Real shrunk = 1;

  // `t` is the run's square on the diagonal. The vector's own block starts at row `top` or later.
  XL_INLINE RunSubstitution(Matrix<const Scalar> t, int rows, PackedVector x, int top,
                            Value eigenvalue)
      : t(t), rows(rows), x(x), eigenvalue(eigenvalue) {
    if (top < rows) start(top);
    // Neighbours walk the rows together, so that they read the same entries of t.
#pragma unroll 1
    for (int i = rows - 1; i >= 0; --i) {
      const bool is_block = continues_block(t, i);
      if (i < top && is_block) solve_block(i - 1);
      else if (i < top) solve_entry(i, right_side(i, i + 1), t(i, i) - eigenvalue);
      i -= is_block;
    }
  }

 private:
  const Matrix<const Scalar> t;
  const int rows;
  const PackedVector x;
  const Value eigenvalue;

  // For a pair, the null vector of the block's larger row.
  XL_INLINE void start(int top) const {
    if (!x.paired) return x.set(top, Real(1));
    const Real half_gap = Real(0.5) * real(t(top, top) - t(top + 1, top + 1));
    const Real above = real(t(top, top + 1)), below = real(t(top + 1, top));
    const Real scale = power_of_two<Real>(scaling_exponent(larger(abs1(above), abs1(below))));
    const bool by_upper = abs1(above) >= abs1(below);
    x.set(top, scale * (by_upper ? Value(above) : Value(half_gap, eigenvalue.im)));
    x.set(top + 1, scale * (by_upper ? Value(-half_gap, eigenvalue.im) : Value(below)));
  }

  XL_INLINE Value right_side(int i, int first_solved) const {
    Value sum = x[i];
#pragma unroll 4
    for (int j = first_solved; j < rows; ++j) sum = multiply_add(t(i, j), x[j], sum);
    return -sum;
  }

  XL_INLINE Value usable(Value pivot) const {
    const Real floor = smallest_pivot(eigenvalue);
    return abs1(pivot) < floor ? Value(floor) : pivot;
  }

  // Sets entry i to right_side / pivot. Returns the factor by which the vector had to shrink.
  XL_INLINE Real solve_entry(int i, Value right_side, Value pivot) {
    pivot = usable(pivot);
    Real factor = 1;
    if (abs1(right_side) > kMostGrowth * abs1(pivot)) {
      factor = abs1(pivot) * reciprocal(abs1(right_side));
      x.shrink(0, rows, factor);
      shrunk *= factor;
    }
    x.set(i, divide(right_side * factor, pivot));
    return factor;
  }

  // Entries i and i + 1, by elimination with row pivoting.
  XL_INLINE void solve_block(int i) {
    struct Equation {
      Value first, second, right_side;
    };
    Equation upper{t(i, i) - eigenvalue, t(i, i + 1), right_side(i, i + 2)};
    Equation lower{t(i + 1, i), t(i + 1, i + 1) - eigenvalue, right_side(i + 1, i + 2)};
    if (abs1(lower.first) > abs1(upper.first)) exchange(upper, lower);
    const Value multiplier = divide(lower.first, usable(upper.first));
    const Real factor = solve_entry(i + 1, lower.right_side - multiplier * upper.right_side,
                                    lower.second - multiplier * upper.second);
    solve_entry(i, upper.right_side * factor - upper.second * x[i + 1], upper.first);
  }
};

// The rows that one launch solves, with edges that split no block.
struct RowPanel {
  int top, end;

  XL_INLINE RowPanel(Matrix<const Scalar> t, int n, int near_top, int height) {
    const auto edge = [&](int row) { return row < n ? row + continues_block(t, row) : n; };
    top = edge(near_top), end = edge(near_top + height);
  }
};

// Solves a panel of the columns first .. end - 1, which split no block. If they reach below it, x
// holds there what those rows contribute. This thread has column first + threadIdx.x, unless that
// is the second of a pair: `has_vector` tells.
XL_INLINE void solve_columns(TileStage& stage, Matrix<const Scalar> t, Matrix<Scalar> x,
                             RowPanel panel, int first, int end, bool has_vector,
                             Value eigenvalue) {
  static_assert(sizeof(stage.scratch) >= kTile * kTile * sizeof(Scalar));
  const int lane = threadIdx.x, column = first + lane, bottom = smaller(end, panel.end);
  const bool paired = !kIsComplex<Scalar> && eigenvalue.im != 0, has_sums = end > panel.end;
  const Matrix<Scalar> square{stage.scratch, kTile};
#pragma unroll 1
  for (int stop = bottom, top; stop > panel.top; stop = top) {
    top = larger(panel.top, stop - kTile);
    top += continues_block(t, top);
    const int rows = stop - top;
    stage.multiply(Factor<true>{t.from(top, stop).transposed(), bottom - stop, rows},
                   Factor<false>{read_only(x.from(stop, first)), bottom - stop, end - first});
#pragma unroll 8
    for (int i = 0; i < kTile; ++i) {
      square(i, lane) = larger(i, lane) < rows ? t(top + i, top + lane) : Scalar(0);
      stage.tile()(i, lane) +=
          has_sums && i < rows && column < end ? x(top + i, column) : Scalar(0);
    }
    __syncthreads();
    if (has_vector && column >= top) {
      const RunSubstitution run(read_only(square), rows, {stage.tile().from(0, lane), paired},
                                column - top, eigenvalue);
      if (run.shrunk != 1)
        PackedVector{x.from(0, column), paired}.shrink(has_sums ? panel.top : stop, end,
                                                       run.shrunk);
    }
    __syncthreads();
    if (column < end)
#pragma unroll 4
      for (int i = 0; i < rows; ++i) x(top + i, column) = stage.tile()(i, lane);
  }
}
