// Plane rotations with a real cosine.
#pragma once
#include "_backends/gpu/core/scalar.cuh"

template <class T>
struct Rotation {
  RealOf<T> c;
  T s;

  // (x, y) <- (c x + s y, c y - conj(s) x)
  template <class U>
  XL_INLINE void apply(U& x, U& y) const {
    // In this order x and y can stay in their registers.
    const U from_y = s * y, from_x = conj(s) * x;
    x = multiply_add(c, x, from_y);
    y = multiply_add(c, y, -from_x);
  }
  // Where `apply` on two rows multiplies by G, this one on two columns multiplies by G^H.
  XL_INLINE Rotation for_columns() const { return {c, conj(s)}; }
};
