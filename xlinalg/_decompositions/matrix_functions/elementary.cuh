// The exponential and the logarithm of a real or complex number.
#pragma once
#include "_backends/gpu/core/scalar.cuh"

// An angle over pi, less its whole turns. The library's own reduction would need local memory.
template <class R>
XL_INLINE R half_turns(R angle) {
  constexpr double kInversePi = 0.3183098861837907, kRest = -1.9678676675182486e-17;
  constexpr R high = R(kInversePi), low = R(kInversePi - high + kRest);
  const R whole = 2 * R(floor(double(angle * high / 2) + 0.5));
  return multiply_add(angle, low, multiply_add(angle, high, -whole));
}

#define XL_ELEMENTARY(R, suffix)                                                                  \
  XL_INLINE R exp_of(R x) { return exp##suffix(x); }                                              \
  XL_INLINE Complex<R> exp_of(Complex<R> z) {                                                     \
    const R angle = half_turns(z.im);                                                             \
    return Complex<R>{cospi##suffix(angle), sinpi##suffix(angle)} * exp##suffix(z.re);            \
  }                                                                                               \
  XL_INLINE Complex<R> exp_minus_one(Complex<R> z) {                                              \
    const R angle = half_turns(z.im), half = sinpi##suffix(angle / 2), versine = 2 * half * half; \
    return {expm1##suffix(z.re) * (1 - versine) - versine,                                        \
            exp##suffix(z.re) * sinpi##suffix(angle)};                                            \
  }                                                                                               \
  XL_INLINE Complex<R> log_of(Complex<R> z) {                                                     \
    const R size = hypot##suffix(z.re, z.im), angle = atan2##suffix(z.im, z.re);                  \
    if (size < R(0.5) || size > 2) return {log##suffix(size), angle};                             \
    return {log1p##suffix(multiply_add(z.re - 1, z.re + 1, z.im * z.im)) / 2, angle};             \
  }
XL_ELEMENTARY(float, f)
XL_ELEMENTARY(double, )
#undef XL_ELEMENTARY
