// Reflectors and rotations in lanes.
#pragma once
#include "_backends/cpu/simd/matrix.hpp"

// H = I - tau v v^H with v = (1, tail_scale * tail). H^H maps (head, tail) to (beta, 0), and beta
// is real, as in LAPACK's xLARFG. A tail under kTiny counts as zero.
template <class T>
struct Reflector {
  T tau, tail_scale;
  Real beta;

  XL_INLINE Reflector(T head, Real tail_squares) {
    const Mask acts = greater(tail_squares + abs2(imag(head)), kTiny * kTiny);
    const Real norm = square_root(abs2(head) + tail_squares);
    const Real signed_norm = negated_where(less(real(head), 0), norm);
    const T pivot = head + signed_norm;
    tau = only(acts, pivot * (1 / signed_norm));
    tail_scale = only(acts, reciprocal(pivot));
    beta = select(acts, -signed_norm, real(head));
  }

  // Turns entries `first` to before `end` of x into v.
  static XL_INLINE Reflector in_place(T* x, int first, int end) {
    const Reflector reflector(x[first], sum_of_squares(x, first + 1, end));
    x[first] = splat(1);
    for (int k = first + 1; k < end; ++k) x[k] = x[k] * reflector.tail_scale;
    return reflector;
  }
};

// x <- (I - tau v v^H) x, for each of some rows x, whose entries `first` to before `end` v spans.
template <class T>
XL_INLINE void reflect_each(Matrix<T> rows, int first_row, int end_row, T tau, const T* v,
                            int first, int end) {
  for (int i = first_row; i < end_row; ++i)
    add_multiple(rows.row(i), -tau * inner_product(v, rows.row(i), first, end), v, first, end);
}

// The matrix (c, s; -conj(s), c), with a real c.
template <class T>
struct Rotation {
  Real c;
  T s;

  XL_INLINE void apply(T& x, T& y) const {
    const T first = x, second = y;
    x = multiply_add(s, second, c * first);
    y = multiply_add(-conj(s), first, c * second);
  }
  XL_INLINE void apply(T* x, T* y, int first, int end) const {
    for (int k = first; k < end; ++k) apply(x[k], y[k]);
  }
  // What two columns undergo when the matrix is multiplied by the adjoint from the right.
  XL_INLINE Rotation for_columns() const { return {c, conj(s)}; }
};

// In the chosen lanes, the rotation that zeroes y against x, however small both are.
XL_INLINE Rotation<Complex> rotation_onto_first(Mask chosen, Complex x, Complex y) {
  const Real scale = scale_to_one(larger(max_part(x), max_part(y)));
  x = x * scale, y = y * scale;
  // A zero has no phase, so x is moved by far less than rounding error.
  x.re = select(less(max_part(x), 0x1p-200), splat(0x1p-200), x.re);
  const Real square = abs2(x), normalize = 1 / square_root(square * (square + abs2(y)));
  return {select(chosen, square * normalize, splat(1)), only(chosen, x * conj(y) * normalize)};
}
