// Complex numbers in lanes. A stage is written once for a scalar T, which is `Real` or `Complex`.
#pragma once
#include <type_traits>

#include "_backends/cpu/simd/lanes.hpp"

struct Complex {
  Real re, im;

  Complex() = default;
  XL_INLINE Complex(Real re, Real im = Real{}) : re(re), im(im) {}
};

template <class T>
constexpr bool kIsComplex = std::is_same_v<T, Complex>;

XL_INLINE Real real(Complex x) { return x.re; }
XL_INLINE Real imag(Complex x) { return x.im; }
XL_INLINE Complex conj(Complex x) { return {x.re, -x.im}; }
XL_INLINE Real abs1(Complex x) { return abs1(x.re) + abs1(x.im); }
XL_INLINE Real max_part(Complex x) { return larger(abs1(x.re), abs1(x.im)); }
XL_INLINE Real abs2(Complex x) { return multiply_add(x.re, x.re, x.im * x.im); }
XL_INLINE Real size_of(Complex x) { return square_root(abs2(x)); }
XL_INLINE Mask is_finite(Complex x) { return is_finite(x.re) & is_finite(x.im); }

XL_INLINE Complex operator-(Complex x) { return {-x.re, -x.im}; }
XL_INLINE Complex operator+(Complex x, Complex y) { return {x.re + y.re, x.im + y.im}; }
XL_INLINE Complex operator-(Complex x, Complex y) { return {x.re - y.re, x.im - y.im}; }
XL_INLINE Complex operator*(Real x, Complex y) { return {x * y.re, x * y.im}; }
XL_INLINE Complex operator*(Complex x, Real y) { return y * x; }
XL_INLINE Complex operator*(Complex x, Complex y) {
  return {multiply_add(x.re, y.re, -(x.im * y.im)), multiply_add(x.re, y.im, x.im * y.re)};
}
XL_INLINE Complex multiply_add(Real x, Complex y, Complex z) {
  return {multiply_add(x, y.re, z.re), multiply_add(x, y.im, z.im)};
}
XL_INLINE Complex multiply_add(Complex x, Complex y, Complex z) {
  return {multiply_add(x.re, y.re, multiply_add(-x.im, y.im, z.re)),
          multiply_add(x.re, y.im, multiply_add(x.im, y.re, z.im))};
}

// For a size between kTiny and its inverse.
XL_INLINE Real reciprocal(Real x) { return 1 / x; }
XL_INLINE Complex reciprocal(Complex x) { return conj(x) * (1 / abs2(x)); }

// Either of the two roots, for a size that is not far over one.
XL_INLINE Complex square_root(Complex x) {
  const Real size = square_root(abs2(x));
  const Real major = square_root(0.5 * (size + abs1(x.re)));
  const Real minor = only(greater(size, 0), 0.5 * x.im / major);
  const Mask is_left = less(x.re, 0);
  return {select(is_left, minor, major), select(is_left, major, minor)};
}

XL_INLINE Complex only(Mask mask, Complex x) { return {only(mask, x.re), only(mask, x.im)}; }
XL_INLINE Complex select(Mask mask, Complex yes, Complex no) {
  return {select(mask, yes.re, no.re), select(mask, yes.im, no.im)};
}
XL_INLINE Complex negated_where(Mask mask, Complex x) {
  return {negated_where(mask, x.re), negated_where(mask, x.im)};
}

template <class T>
XL_INLINE void swap_where(Mask mask, T& x, T& y) {
  const T first = x, second = y;
  x = select(mask, second, first), y = select(mask, first, second);
}

XL_INLINE void copy_lane(Real& to, const Real& from, int lane) { to[lane] = from[lane]; }
XL_INLINE void copy_lane(Complex& to, const Complex& from, int lane) {
  to.re[lane] = from.re[lane];
  to.im[lane] = from.im[lane];
}
