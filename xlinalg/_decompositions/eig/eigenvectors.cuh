// Eigenvectors from a Schur form by back-substitution, as in LAPACK's xTREVC. One thread a vector.
//
// In:  t, its eigenvalues, and the row at which one diagonal block starts.
// Out: that block's vector, not yet normalized. The lower triangle of t is overwritten.
//
// The Schur form t is scaled to a norm near one. Each vector is kept in the zeros of its own row of
// t (two rows, for a conjugate pair of a real t), so threads need no scratch and no barrier.
#pragma once
#include "_backends/gpu/core/matrix.cuh"
#include "_backends/gpu/core/scalar.cuh"

// A vector is scaled down before an entry would pass this.
constexpr float kMostGrowth = 256;

// A pivot under this is replaced by it, which perturbs the matrix no more than rounding did.
template <class R>
XL_INLINE R smallest_pivot(Complex<R> eigenvalue) {
  return larger(Limits<R>::eps * abs1(eigenvalue), kSafeSquare<R> / Limits<R>::eps);
}

// An eigenvector of t, for the diagonal block that starts at row `top`. Its largest entry ends up
// between 1/4 and 2 kMostGrowth.
template <class T>
class SchurVector {
  using R = RealOf<T>;
  using C = Complex<R>;

 public:
  // `eigenvalues` is a row of t's eigenvalues, which tells where its 2 x 2 blocks are.
  XL_INLINE SchurVector(Matrix<T> t, Matrix<C> eigenvalues, int top, C eigenvalue)
      : t(t),
        top(top),
        paired(!kIsComplex<T> && eigenvalue.im != 0),
        floor(smallest_pivot(eigenvalue)) {
    if constexpr (!kIsComplex<T>)
      if (paired) start_pair(eigenvalue.im);
    for (int j = top - 1; j >= 0; --j) {
      if (!kIsComplex<T> && eigenvalues(0, j).im != 0) solve_block(--j, eigenvalue);
      else solve_entry(j, -dot(t, j, j + 1), t(j, j) - eigenvalue);
    }
  }

  // Row i of m times this vector, from column `from` on.
  XL_INLINE C dot(Matrix<T> m, int i, int from = 0) const {
    C sum = m(i, top) * head;
    if (paired) sum = multiply_add(m(i, top + 1), second_head, sum);
#pragma unroll 2
    for (int j = from; j < top; ++j) sum = multiply_add(m(i, j), entry(j), sum);
    return sum;
  }

  XL_INLINE void conjugate() {
    head = conj(head);
    second_head = conj(second_head);
#pragma unroll 1
    for (int j = 0; j < top; ++j) set_entry(j, conj(entry(j)));
  }

 private:
  const Matrix<T> t;
  const int top;
  const bool paired;
  const R floor;
  C head = R(1), second_head = R(0);  // entries top and top + 1

  XL_INLINE C entry(int j) const {
    if constexpr (kIsComplex<T>) return t(top, j);
    else return {t(top, j), paired ? t(top + 1, j) : R(0)};
  }
  XL_INLINE void set_entry(int j, C value) {
    if constexpr (kIsComplex<T>) {
      t(top, j) = value;
    } else {
      t(top, j) = value.re;
      if (paired) t(top + 1, j) = value.im;
    }
  }

  // The null vector of the block's larger row.
  XL_INLINE void start_pair(R imaginary_part) {
    const R half_gap = R(0.5) * (t(top, top) - t(top + 1, top + 1));
    const R above = t(top, top + 1), below = t(top + 1, top);
    const R scale = power_of_two<R>(scaling_exponent(larger(abs1(above), abs1(below))));
    if (abs1(above) >= abs1(below)) head = above, second_head = {-half_gap, imaginary_part};
    else head = {half_gap, imaginary_part}, second_head = below;
    head *= scale;
    second_head *= scale;
  }

  XL_INLINE C usable(C pivot) const { return abs1(pivot) < floor ? C(floor) : pivot; }

  // Sets entry j to right_side / pivot. Returns the factor by which the vector had to shrink.
  XL_INLINE R solve_entry(int j, C right_side, C pivot) {
    pivot = usable(pivot);
    R shrink = 1;
    if (abs1(right_side) > kMostGrowth * abs1(pivot)) {
      shrink = abs1(pivot) * reciprocal(abs1(right_side));
      head *= shrink;
      second_head *= shrink;
#pragma unroll 1
      for (int i = j + 1; i < top; ++i) set_entry(i, entry(i) * shrink);
    }
    set_entry(j, divide(right_side * shrink, pivot));
    return shrink;
  }

  // Entries j and j + 1, by elimination with row pivoting.
  XL_INLINE void solve_block(int j, C eigenvalue) {
    struct Equation {
      C first, second, right_side;
    };
    Equation upper{t(j, j) - eigenvalue, t(j, j + 1), -dot(t, j, j + 2)};
    Equation lower{t(j + 1, j), t(j + 1, j + 1) - eigenvalue, -dot(t, j + 1, j + 2)};
    if (abs1(lower.first) > abs1(upper.first)) exchange(upper, lower);
    const C multiplier = divide(lower.first, usable(upper.first));
    const R shrink = solve_entry(j + 1, lower.right_side - multiplier * upper.right_side,
                                 lower.second - multiplier * upper.second);
    solve_entry(j, upper.right_side * shrink - upper.second * entry(j + 1), upper.first);
  }
};

// Finds the factor that gives a vector unit norm and a real, positive largest entry.
template <class R>
struct Normalizer {
  R squares = 0, largest_square = -1;
  Complex<R> largest = R(0);
  int largest_index = 0;

  XL_INLINE void add(int index, Complex<R> entry) {
    const R square = abs2(entry);
    squares += square;
    if (square > largest_square) largest_square = square, largest = entry, largest_index = index;
  }
  XL_INLINE Complex<R> factor() const {
    return conj(largest) * inverse_sqrt(largest_square) * inverse_sqrt(squares);
  }
};
