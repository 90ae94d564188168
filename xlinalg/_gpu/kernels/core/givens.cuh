// Plane rotations with a real cosine.
#pragma once
#include "core/scalar.cuh"

template <class T>
struct Rotation {
  RealOf<T> c;
  T s;

  // (x, y) <- (c x + s y, c y - conj(s) x)
  template <class U>
  XL_INLINE void apply(U& x, U& y) const {
    const U rotated_x = multiply_add(s, y, c * x);
    y = multiply_add(-conj(s), x, c * y);
    x = rotated_x;
  }
  // Where `apply` on two rows multiplies by G, this one on two columns multiplies by G^H.
  XL_INLINE Rotation for_columns() const { return {c, conj(s)}; }
};
