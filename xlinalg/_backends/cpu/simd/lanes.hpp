// Numbers with one lane for each matrix of a group. All arithmetic is in double precision.
//
// A lane's result must not depend on the other lanes. So a step that only some lanes need is an
// exact identity in the rest, nothing reads the sign of a zero, and products are fused only where
// `multiply_add` says so: the compiler might fuse two copies of one loop differently.
#pragma once
#include <cmath>
#include <cstdint>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#define XL_INLINE inline __attribute__((always_inline))
#define XL_EACH_LANE(lane) for (int lane = 0; lane < kLanes; ++lane)
#define XL_UNROLLED _Pragma("GCC unroll 8")

constexpr int kLanes = XL_LANES;
using Real = double __attribute__((vector_size(8 * kLanes)));
// The bits of a `Real`. As a mask, a lane has all of them set or none.
using Mask = std::uint64_t __attribute__((vector_size(8 * kLanes)));

constexpr double kEps = 0x1p-52;
// Beside a norm near one, what is smaller counts as zero. Its square does not underflow.
constexpr double kTiny = 0x1p-480;

XL_INLINE Real splat(double x) { return x - Real{}; }

#if defined(__AVX512F__) && XL_LANES == 8
XL_INLINE Real multiply_add(Real x, Real y, Real z) { return _mm512_fmadd_pd(x, y, z); }
XL_INLINE Real square_root(Real x) { return _mm512_maskz_sqrt_pd(0xff, x); }
XL_INLINE bool any(Mask mask) { return _mm512_test_epi64_mask(__m512i(mask), __m512i(mask)); }
#elif defined(__AVX2__) && XL_LANES == 4
XL_INLINE Real multiply_add(Real x, Real y, Real z) { return _mm256_fmadd_pd(x, y, z); }
XL_INLINE Real square_root(Real x) { return _mm256_sqrt_pd(x); }
XL_INLINE bool any(Mask mask) { return _mm256_movemask_pd(Real(mask)); }
#else
XL_INLINE Real multiply_add(Real x, Real y, Real z) {
#ifdef FP_FAST_FMA
  XL_EACH_LANE(lane) z[lane] = std::fma(x[lane], y[lane], z[lane]);
  return z;
#else
  return x * y + z;
#endif
}
XL_INLINE Real square_root(Real x) {
  XL_EACH_LANE(lane) x[lane] = std::sqrt(x[lane]);
  return x;
}
XL_INLINE bool any(Mask mask) {
  std::uint64_t bits = 0;
  XL_EACH_LANE(lane) bits |= mask[lane];
  return bits;
}
#endif

// Comparisons. NaN fails each. A second operand may be a plain number.
template <class Other>
XL_INLINE Mask less(Real x, Other y) {
  return Mask(x < y);
}
template <class Other>
XL_INLINE Mask at_most(Real x, Other y) {
  return Mask(x <= y);
}
template <class Other>
XL_INLINE Mask greater(Real x, Other y) {
  return Mask(x > y);
}
template <class Other>
XL_INLINE Mask equal(Real x, Other y) {
  return Mask(x == y);
}

// x where the mask is set, and zero elsewhere, even beside NaN.
XL_INLINE Real only(Mask mask, Real x) { return Real(mask & Mask(x)); }
XL_INLINE Real select(Mask mask, Real yes, Real no) {
  return Real((mask & Mask(yes)) | (~mask & Mask(no)));
}
XL_INLINE Real larger(Real x, Real y) { return x > y ? x : y; }
XL_INLINE Real smaller(Real x, Real y) { return x < y ? x : y; }
XL_INLINE Real negated_where(Mask mask, Real x) { return Real(Mask(x) ^ (mask & (1ULL << 63))); }

XL_INLINE Real real(Real x) { return x; }
XL_INLINE Real imag(Real) { return Real{}; }
XL_INLINE Real conj(Real x) { return x; }
XL_INLINE Real abs1(Real x) { return Real(Mask(x) & ~(1ULL << 63)); }
XL_INLINE Real size_of(Real x) { return abs1(x); }
XL_INLINE Real max_part(Real x) { return abs1(x); }
XL_INLINE Real abs2(Real x) { return x * x; }
XL_INLINE Mask is_finite(Real x) { return less(abs1(x), HUGE_VAL); }

constexpr std::uint64_t kExponentBits = 0x7ffULL << 52;

// For a power of two, with no division.
XL_INLINE Real inverse_power(Real power) { return Real((0x7feULL << 52) - Mask(power)); }

// The power of two that takes a size into [1, 2), unless that would pass 2^±1000.
XL_INLINE Real scale_to_one(Real size) {
  const Real clamped = smaller(larger(size, splat(0x1p-1000)), splat(0x1p1000));
  return inverse_power(Real(Mask(clamped) & kExponentBits));
}
