// The scalars of one step of the reduction to tridiagonal form, shared by all reducers.
//
// The matrix is reduced from its last column to its first, so the active part is always a
// leading block. Step k maps rows 0 .. k-1 of column k onto row k-1, the pivot, with
// H = I - tau v v^H, and replaces A by H^H A H = A - v w^H - w v^H. Column k then keeps v.
//
// The reducers multiply A by the raw column x, with its pivot entry zeroed, before its norm
// is known. As v = scale x + e_pivot, A v is scale (A x) plus the pivot column, which the
// next step needs anyway. So a step needs one round of sums where xHETD2 needs two.
#pragma once
#include "_backends/gpu/core/householder.cuh"

template <class T>
struct EliminatedRow {
  T v, w;
  T column;  // of the pivot column after the step, from which the next x comes
};

template <class T>
struct Elimination {
  using R = RealOf<T>;
  R beta;  // the off-diagonal entry that this step leaves
  T tau;
  T scale;
  R shift;    // w = tau A v - shift v
  T w_pivot;  // w's entry in the pivot row

  Elimination() = default;

  // alpha: the column's pivot entry. norm2: x^H x. energy: x^H A x.
  // product_pivot: the pivot entry of A x. diagonal: A's entry at (pivot, pivot).
  XL_INLINE Elimination(T alpha, R norm2, R energy, T product_pivot, R diagonal) {
    // The matrix is scaled to order one, so such a column is far below rounding error.
    // Scaling it up would magnify what `energy` has lost to underflow.
    constexpr R kNegligible = kSafeSquare<R> / Limits<R>::eps;
    const bool negligible = norm2 + abs2(alpha) < kNegligible;
    const Reflector<T> reflector =
        make_reflector(negligible ? T(0) : alpha, negligible ? 0 : norm2);
    beta = reflector.beta;
    tau = reflector.tau;
    scale = reflector.tail_scale;
    const R quadratic = abs2(scale) * energy + 2 * real(scale * product_pivot) + diagonal;
    shift = abs2(tau) * quadratic / 2;
    w_pivot = w_from(T(1), product_pivot, T(diagonal));
  }

  // From a row's entries of x, of A x and of the pivot column.
  XL_INLINE EliminatedRow<T> row(bool is_pivot, T x, T product, T column) const {
    const T v = is_pivot ? T(1) : scale * x, w = w_from(v, product, column);
    return {v, w, column - v * conj(w_pivot) - w};
  }

 private:
  XL_INLINE T w_from(T v, T product, T column) const {
    return tau * multiply_add(scale, product, column) - v * shift;
  }
};
