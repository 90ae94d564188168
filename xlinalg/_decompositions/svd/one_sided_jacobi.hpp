// Jacobi's one-sided method in lanes: rotates pairs of vectors until all are orthogonal.
//
// In:  k vectors as the rows of x, scaled to a norm near one. Their first `length` entries count,
//      and those up to `width` are carried along.
// Out: the rotated rows, longest first, and their squared lengths. Rows whose squared length is
//      under `negligible` are left as they are, since rounding would keep them from converging.
#pragma once
#include "_backends/cpu/simd/transforms.hpp"

template <class T>
struct OneSidedJacobi {
  const Matrix<T> x;
  const int k, length, width;
  const double tolerance;  // for the cosine of two rows
  const Real negligible;

  // Returns the lanes that converged.
  XL_INLINE Mask run(Real* squares) const {
    constexpr int kMostSweeps = 30;
    Mask turned;
    int sweeps = 0;
    do {
      turned = Mask{};
      for (int p = 0; p < k; ++p)
        for (int q = p + 1; q < k; ++q) turned |= make_orthogonal(x.row(p), x.row(q));
    } while (any(turned) && ++sweeps < kMostSweeps);
    sort(squares);
    return ~turned;
  }

 private:
  // Returns the lanes that needed it.
  XL_INLINE Mask make_orthogonal(T* first, T* second) const {
    Real alpha{}, beta{};
    T gamma{};
    for (int i = 0; i < length; ++i) {
      alpha += abs2(first[i]), beta += abs2(second[i]);
      gamma = multiply_add(conj(second[i]), first[i], gamma);
    }
    const Real coupling = abs2(gamma);
    const Mask turns = greater(coupling, tolerance * tolerance * alpha * beta) &
                       greater(smaller(alpha, beta), negligible);
    if (!any(turns)) return turns;
    const Real half_gap = 0.5 * (alpha - beta);
    const Real radius = square_root(multiply_add(half_gap, half_gap, coupling));
    const Real major = radius + abs1(half_gap), normalize = 1 / square_root(2 * radius * major);
    const T sine = negated_where(less(half_gap, 0), gamma * normalize);
    Rotation<T>{select(turns, major * normalize, splat(1)), only(turns, sine)}.apply(first, second,
                                                                                     0, width);
    return turns;
  }

  XL_INLINE void sort(Real* squares) const {
    for (int p = 0; p < k; ++p) squares[p] = sum_of_squares(x.row(p), 0, length);
    for (int p = 0; p < k; ++p)
      for (int q = p + 1; q < k; ++q) {
        const Mask swaps = less(squares[p], squares[q]);
        if (!any(swaps)) continue;
        swap_where(swaps, squares[p], squares[q]);
        for (int i = 0; i < width; ++i) swap_where(swaps, x(p, i), x(q, i));
      }
  }
};
