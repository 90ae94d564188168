// Eigenvectors of a Schur form in global memory, by blocked back-substitution. LAPACK's xTREVC3.
//
// A thread solves for one vector, or for one conjugate pair of a real matrix. Neighbours walk the
// rows together, so that they read the same entries of t and adjacent entries of x.
// In: t, scaled to a norm near one. Out: a column of x, or a pair's real and imaginary parts in two.
#pragma once
#include "general/eigenvectors.cuh"
#include "large_general/record.cuh"

constexpr int kRowsAtOnce = 8;

// sums[r] += m(first_row + r, begin .. end - 1) times entry(begin .. end - 1), for r < rows.
template <class Entry>
XL_INLINE void multiply_rows(Value (&sums)[kRowsAtOnce], Matrix<const Scalar> m, int first_row,
                             int rows, int begin, int end, Entry entry) {
#pragma unroll 4
  for (int j = begin; j < end; ++j) {
    const Value factor = entry(j);
#pragma unroll
    for (int r = 0; r < kRowsAtOnce; ++r)
      sums[r] = multiply_add(m(first_row + smaller(r, rows - 1), j), factor, sums[r]);
  }
}

// A complex vector in one column of a complex matrix, or in one or two columns of a real one.
struct PackedVector {
  Matrix<Scalar> x;
  bool paired;

  XL_INLINE Value operator[](int i) const {
#if XL_COMPLEX
    return x(i, 0);
#else
    return {x(i, 0), paired ? x(i, 1) : Real(0)};
#endif
  }
  XL_INLINE void set(int i, Value entry) const {
#if XL_COMPLEX
    x(i, 0) = entry;
#else
    x(i, 0) = entry.re;
    if (paired) x(i, 1) = entry.im;
#endif
  }
};

class Substitution {
 public:
  // The vector belongs to the diagonal block at row `top`, and to `eigenvalue`.
  XL_INLINE Substitution(Matrix<const Scalar> t, PackedVector x, int top, Value eigenvalue)
      : t(t), x(x), top(top), end(top + 1 + x.paired), eigenvalue(eigenvalue) {}

  // Solves for the rows under `rows`, which is the same for all neighbours and splits no block.
  XL_INLINE void solve(int rows) {
    for (int i = end; i < rows; ++i) x.set(i, Real(0));
    start();
    for (int stop = rows; stop > 0; stop = pending) {
      pending = larger(0, stop - kRowsAtOnce);
      if (continues_block(pending)) ++pending;
      const int count = smaller(stop, top) - pending;
      if (count <= 0) continue;
      Value sums[kRowsAtOnce] = {};
      multiply_rows(sums, t, pending, stop - pending, stop, end, [&](int j) { return x[j]; });
#pragma unroll
      for (int r = 0; r < kRowsAtOnce; ++r)
        if (r < count) x.set(pending + r, sums[r]);
      solve_rows(pending + count - 1, smaller(stop, end));
    }
  }

 private:
  const Matrix<const Scalar> t;
  const PackedVector x;
  const int top, end;
  const Value eigenvalue;
  int pending;  // Unsolved entries from here on hold what the later rows contribute to them.

  XL_INLINE bool continues_block(int i) const {
    return !kIsComplex<Scalar> && i > 0 && !is_zero(t(i, i - 1));
  }

  // For a pair, the null vector of the block's larger row.
  XL_INLINE void start() const {
    if (!x.paired) return x.set(top, Real(1));
    const Real half_gap = Real(0.5) * real(t(top, top) - t(top + 1, top + 1));
    const Real above = real(t(top, top + 1)), below = real(t(top + 1, top));
    const Real scale = power_of_two<Real>(scaling_exponent(larger(abs1(above), abs1(below))));
    const bool by_upper = abs1(above) >= abs1(below);
    x.set(top, scale * (by_upper ? Value(above) : Value(half_gap, eigenvalue.im)));
    x.set(top + 1, scale * (by_upper ? Value(-half_gap, eigenvalue.im) : Value(below)));
  }

  XL_INLINE Value usable(Value pivot) const {
    const Real floor = smallest_pivot(eigenvalue);
    return abs1(pivot) < floor ? Value(floor) : pivot;
  }

  // Sets entry i to right_side / pivot. Returns the factor by which the vector had to shrink.
  XL_INLINE Real solve_entry(int i, Value right_side, Value pivot) const {
    pivot = usable(pivot);
    Real shrink = 1;
    if (abs1(right_side) > kMostGrowth * abs1(pivot)) {
      shrink = abs1(pivot) * reciprocal(abs1(right_side));
      for (int j = pending; j < end; ++j) x.set(j, x[j] * shrink);
    }
    x.set(i, divide(right_side * shrink, pivot));
    return shrink;
  }

  // Solves rows last, last - 1, ..., pending, whose sums still lack the columns before `stop`.
  XL_INLINE void solve_rows(int last, int stop) const {
    struct Equation {
      Value first, second, right_side;
    };
    for (int i = last; i >= pending; --i) {
      const auto right_side = [&](int row) {
        Value sum = x[row];
        for (int j = i + 1; j < stop; ++j) sum = multiply_add(t(row, j), x[j], sum);
        return -sum;
      };
      if (!continues_block(i)) {
        solve_entry(i, right_side(i), t(i, i) - eigenvalue);
        continue;
      }
      Equation upper{t(i - 1, i - 1) - eigenvalue, t(i - 1, i), right_side(i - 1)};
      Equation lower{t(i, i - 1), t(i, i) - eigenvalue, right_side(i)};
      if (abs1(lower.first) > abs1(upper.first)) exchange(upper, lower);
      const Value multiplier = divide(lower.first, usable(upper.first));
      const Real shrink = solve_entry(i, lower.right_side - multiplier * upper.right_side,
                                      lower.second - multiplier * upper.second);
      solve_entry(i - 1, upper.right_side * shrink - upper.second * x[i], upper.first);
      --i;
    }
  }
};
