// Real and complex scalars behind one set of names, so that a stage is written once for both.
//
// The compiler defines XL_REAL (float or double) and XL_COMPLEX (0 or 1), which make `Scalar`, the
// type of the input's entries. Single precision flushes subnormal numbers to zero.
#pragma once
#include "_backends/gpu/core/platform.cuh"

template <class R>
struct alignas(2 * sizeof(R)) Complex {
  R re, im;
  Complex() = default;
  XL_INLINE constexpr Complex(R real_part, R imaginary_part = 0)
      : re(real_part), im(imaginary_part) {}
};

template <class T>
struct ScalarTraits {
  using Real = T;
  static constexpr bool is_complex = false;
};
template <class R>
struct ScalarTraits<Complex<R>> {
  using Real = R;
  static constexpr bool is_complex = true;
};
template <class T>
using RealOf = typename ScalarTraits<T>::Real;
template <class T>
constexpr bool kIsComplex = ScalarTraits<T>::is_complex;

using Real = XL_REAL;
#if XL_COMPLEX
using Scalar = Complex<Real>;
#else
using Scalar = Real;
#endif

template <class R>
struct Limits;
template <>
struct Limits<float> {
  static constexpr float eps = 0x1p-23f;
  static constexpr float tiny = 0x1p-126f;  // the smallest normal number
  static constexpr float huge = 0x1.fffffep127f;
  static constexpr int max_exponent = 127;
};
template <>
struct Limits<double> {
  static constexpr double eps = 0x1p-52;
  static constexpr double tiny = 0x1p-1022;
  static constexpr double huge = 0x1.fffffffffffffp1023;
  static constexpr int max_exponent = 1023;
};
// A sum of squares above this has lost nothing to underflow.
template <class R>
constexpr R kSafeSquare = Limits<R>::tiny / Limits<R>::eps;

// Hands a constant to a generic lambda.
template <int Value>
struct Constant {
  static constexpr int value = Value;
};

template <class T>
XL_CONSTEXPR T larger(T a, T b) {
  return a > b ? a : b;
}
template <class T>
XL_CONSTEXPR T smaller(T a, T b) {
  return a < b ? a : b;
}
template <class T>
XL_INLINE void exchange(T& a, T& b) {
  const T first = a;
  a = b;
  b = first;
}

// Exponents: floor(log2 |x|), which is -max_exponent for zero, and 2^e for e in the normal range.
XL_INLINE int exponent_of(float x) { return (__float_as_int(x) >> 23 & 0xff) - 127; }
XL_INLINE int exponent_of(double x) { return int(__double_as_longlong(x) >> 52 & 0x7ff) - 1023; }
template <class R>
XL_INLINE R power_of_two(int exponent) {
  if constexpr (sizeof(R) == 4) return __int_as_float((exponent + 127) << 23);
  else return __longlong_as_double((long long)(exponent + 1023) << 52);
}
template <class R>
XL_INLINE R not_a_number() {
  return R(__int_as_float(0x7fc00000));
}
template <class R>
XL_INLINE R infinity() {
  return R(__int_as_float(0x7f800000));
}

// x, or infinity for NaN. Places found by counting smaller values are all different only then.
template <class R>
XL_INLINE R sortable(R x) {
  return x == x ? x : infinity<R>();
}

// As `larger`, but the same in either order when one is NaN.
XL_INLINE int symmetric_max(int a, int b) { return larger(a, b); }
XL_INLINE float symmetric_max(float a, float b) { return fmaxf(a, b); }
XL_INLINE double symmetric_max(double a, double b) { return fmax(a, b); }

// The real overloads. abs1 is |re| + |im|, abs2 is |z|^2, and max_part is the larger of |re|, |im|.
#define XL_REAL_FUNCTIONS(R, suffix)                                           \
  XL_INLINE R real(R x) { return x; }                                          \
  XL_INLINE R imag(R) { return 0; }                                            \
  XL_INLINE R conj(R x) { return x; }                                          \
  XL_INLINE R abs1(R x) { return fabs##suffix(x); }                            \
  XL_INLINE R abs2(R x) { return x * x; }                                      \
  XL_INLINE R max_part(R x) { return fabs##suffix(x); }                        \
  XL_INLINE R magnitude(R x) { return fabs##suffix(x); }                       \
  XL_INLINE bool is_zero(R x) { return x == 0; }                               \
  XL_INLINE bool is_finite(R x) { return fabs##suffix(x) <= Limits<R>::huge; } \
  XL_INLINE R with_sign_of(R x, R sign) { return copysign##suffix(x, sign); }  \
  XL_INLINE R square_root(R x) { return sqrt##suffix(x); }                     \
  XL_INLINE R times_power_of_two(R x, int e) { return ldexp##suffix(x, e); }   \
  XL_INLINE R multiply_add(R a, R b, R c) { return fma##suffix(a, b, c); }     \
  XL_INLINE R divide(R a, R b) { return a / b; }
XL_REAL_FUNCTIONS(float, f)
XL_REAL_FUNCTIONS(double, )
#undef XL_REAL_FUNCTIONS

// 1/sqrt(x) and 1/x to the last bit or two, without the library's special cases: x and the result
// must be normal numbers. A third-order step takes 20 bits to 60.
template <class R>
XL_INLINE R inverse_sqrt(R x) {
  const R y = rough_inverse_sqrt(x);
  const R error = multiply_add(-x * y, y, R(1));
  if constexpr (sizeof(R) == 4) return multiply_add(R(0.5) * y, error, y);
  else return multiply_add(y * error, multiply_add(R(0.375), error, R(0.5)), y);
}
template <class R>
XL_INLINE R reciprocal(R x) {
  const R y = rough_reciprocal(x);
  const R error = multiply_add(-x, y, R(1));
  if constexpr (sizeof(R) == 4) return multiply_add(y, error, y);
  else return multiply_add(y, multiply_add(error, error, error), y);
}

// sqrt(x) at the same cost, for x >= 0. A subnormal x counts for nearly nothing.
template <class R>
XL_INLINE R quick_root(R x) {
  return x * inverse_sqrt(larger(x, Limits<R>::tiny));
}

// The exponent e for which x * 2^e lies in [2^target, 2^(target + 1)), as far as 2^e and 2^-e are
// both normal numbers.
template <class R>
XL_INLINE int scaling_exponent(R x, int target = 0) {
  constexpr int limit = Limits<R>::max_exponent - 1;
  return larger(-limit, smaller(limit, target - exponent_of(x)));
}

#define XL_ON_COMPLEX \
  template <class R>  \
  XL_INLINE
XL_ON_COMPLEX Complex<R> operator-(Complex<R> a) { return {-a.re, -a.im}; }
XL_ON_COMPLEX Complex<R> operator+(Complex<R> a, Complex<R> b) {
  return {a.re + b.re, a.im + b.im};
}
XL_ON_COMPLEX Complex<R> operator-(Complex<R> a, Complex<R> b) {
  return {a.re - b.re, a.im - b.im};
}
XL_ON_COMPLEX Complex<R> operator+(Complex<R> a, R b) { return {a.re + b, a.im}; }
XL_ON_COMPLEX Complex<R> operator-(Complex<R> a, R b) { return {a.re - b, a.im}; }
XL_ON_COMPLEX Complex<R> operator+(R a, Complex<R> b) { return {a + b.re, b.im}; }
XL_ON_COMPLEX Complex<R> operator-(R a, Complex<R> b) { return {a - b.re, -b.im}; }
XL_ON_COMPLEX Complex<R> operator*(Complex<R> a, R b) { return {a.re * b, a.im * b}; }
XL_ON_COMPLEX Complex<R> operator*(R a, Complex<R> b) { return {a * b.re, a * b.im}; }
XL_ON_COMPLEX Complex<R> operator*(Complex<R> a, Complex<R> b) {
  return {multiply_add(a.re, b.re, -a.im * b.im), multiply_add(a.re, b.im, a.im * b.re)};
}
template <class R, class U>
XL_INLINE Complex<R>& operator+=(Complex<R>& a, U b) {
  return a = a + b;
}
template <class R, class U>
XL_INLINE Complex<R>& operator-=(Complex<R>& a, U b) {
  return a = a - b;
}
template <class R, class U>
XL_INLINE Complex<R>& operator*=(Complex<R>& a, U b) {
  return a = a * b;
}

// a * b + c in four fused operations; the operators would take six.
XL_ON_COMPLEX Complex<R> multiply_add(Complex<R> a, Complex<R> b, Complex<R> c) {
  return {multiply_add(a.re, b.re, multiply_add(-a.im, b.im, c.re)),
          multiply_add(a.re, b.im, multiply_add(a.im, b.re, c.im))};
}
XL_ON_COMPLEX Complex<R> multiply_add(R a, Complex<R> b, Complex<R> c) {
  return {multiply_add(a, b.re, c.re), multiply_add(a, b.im, c.im)};
}

XL_ON_COMPLEX R real(Complex<R> z) { return z.re; }
XL_ON_COMPLEX R imag(Complex<R> z) { return z.im; }
XL_ON_COMPLEX Complex<R> conj(Complex<R> z) { return {z.re, -z.im}; }
XL_ON_COMPLEX Complex<R> settled(Complex<R> z) { return {settled(z.re), settled(z.im)}; }
XL_ON_COMPLEX Complex<R> unfused_sum(Complex<R> a, Complex<R> b) {
  return {unfused_sum(a.re, b.re), unfused_sum(a.im, b.im)};
}
XL_ON_COMPLEX R abs1(Complex<R> z) { return abs1(z.re) + abs1(z.im); }
XL_ON_COMPLEX R abs2(Complex<R> z) { return multiply_add(z.re, z.re, z.im * z.im); }
XL_ON_COMPLEX R max_part(Complex<R> z) { return larger(abs1(z.re), abs1(z.im)); }
XL_ON_COMPLEX bool is_zero(Complex<R> z) { return z.re == 0 && z.im == 0; }
XL_ON_COMPLEX bool is_finite(Complex<R> z) { return is_finite(z.re) && is_finite(z.im); }
XL_ON_COMPLEX Complex<R> times_power_of_two(Complex<R> z, int e) {
  return {times_power_of_two(z.re, e), times_power_of_two(z.im, e)};
}

// |z|, a / b and the principal root, none of which overflows or underflows on the way.
XL_ON_COMPLEX R magnitude(Complex<R> z) {
  const int e = scaling_exponent(max_part(z));
  return quick_root(abs2(z * power_of_two<R>(e))) * power_of_two<R>(-e);
}
XL_ON_COMPLEX Complex<R> divide(Complex<R> a, Complex<R> b) {
  const R scale = power_of_two<R>(scaling_exponent(max_part(b)));
  b *= scale;
  return a * (conj(b) * reciprocal(abs2(b))) * scale;
}
XL_ON_COMPLEX Complex<R> quick_root(Complex<R> z) {
  const R major_squared = R(0.5) * magnitude(z) + R(0.5) * abs1(z.re);
  const R inverse_major = inverse_sqrt(larger(major_squared, Limits<R>::tiny));
  const R major = major_squared * inverse_major, minor = R(0.5) * z.im * inverse_major;
  if (z.re >= 0) return {major, minor};
  return {abs1(minor), with_sign_of(major, z.im)};
}

XL_ON_COMPLEX Complex<R> shuffle(LaneMask lanes, Complex<R> z, int source, int width) {
  return {shuffle(lanes, z.re, source, width), shuffle(lanes, z.im, source, width)};
}
XL_ON_COMPLEX Complex<R> shuffle_xor(LaneMask lanes, Complex<R> z, int distance, int width) {
  return {shuffle_xor(lanes, z.re, distance, width), shuffle_xor(lanes, z.im, distance, width)};
}
#undef XL_ON_COMPLEX
