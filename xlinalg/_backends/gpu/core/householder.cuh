// Householder reflectors H = I - tau v v^H with v = (1, tail_scale * tail), as in LAPACK's xLARFG:
// H^H maps (head, tail) to (beta, 0), and beta is real.
#pragma once
#include "_backends/gpu/core/scalar.cuh"

template <class T>
struct Reflector {
  T tau;
  T tail_scale;
  RealOf<T> beta;
};

// In: the vector's first entry and the sum of all its squares, which is at least kSafeSquare.
template <class T>
XL_INLINE Reflector<T> reflector_for_safe_squares(T head, RealOf<T> squares) {
  using R = RealOf<T>;
  const R signed_inverse_norm = with_sign_of(inverse_sqrt(squares), real(head));
  // Its real part lies in [1, 2], so that its reciprocal needs no care.
  const T tau = head * signed_inverse_norm + R(1);
  T tail_scale;
  if constexpr (kIsComplex<T>)
    tail_scale = conj(tau) * (signed_inverse_norm * reciprocal(abs2(tau)));
  else tail_scale = signed_inverse_norm * reciprocal(tau);
  return {tau, tail_scale, -squares * signed_inverse_norm};
}

// In: the vector's first entry and the sum of its other entries' squares, which must not overflow.
// A vector whose squares all underflow is left alone. That is right where the matrix was scaled to
// a norm near one; to reflect such a vector all the same, scale it first.
template <class T>
XL_INLINE Reflector<T> make_reflector(T head, RealOf<T> tail_squares) {
  const RealOf<T> squares = abs2(head) + tail_squares;
  if (squares < kSafeSquare<RealOf<T>> || (tail_squares == 0 && imag(head) == 0))
    return {T(0), T(0), real(head)};
  return reflector_for_safe_squares(head, squares);
}
