// Just enough of CUDA for g++ to compile the kernels. runtime.cpp runs them.
// No library header is included: kernels may not rely on one, and compiling stays quick.
#pragma once

#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
// Makes the kernels' `extern unsigned char xl_shared_memory[]` a pointer that follows the block.
#define xl_shared_memory (*emulated_shared_memory)

struct Index3 { unsigned x, y, z; };
extern Index3 threadIdx, blockIdx, blockDim, gridDim;

enum class Exchange { nothing, shuffle, ballot };
unsigned long long meet_lanes(unsigned long long lanes, Exchange, unsigned long long value, int source);
int __syncthreads_or(int vote);
void __nanosleep(unsigned);

inline void __syncthreads() { __syncthreads_or(0); }
inline void __threadfence() { asm volatile("" ::: "memory"); }
inline void __threadfence_block() { __threadfence(); }
inline void __syncwarp(unsigned long long lanes) { meet_lanes(lanes, Exchange::nothing, 0, 0); }
inline unsigned long long __ballot_sync(unsigned long long lanes, int vote) {
  return meet_lanes(lanes, Exchange::ballot, vote != 0, 0);
}

template <class To, class From>
inline To same_bits(From value) {
  To result{};
  __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}

#ifdef XL_LANES
template <class T>
inline T __shfl_sync(unsigned long long lanes, T value, int source, int width) {
  static_assert(sizeof(T) <= 8);
  const int lane = threadIdx.x % XL_LANES / width * width + (source & (width - 1));
  return same_bits<T>(meet_lanes(lanes, Exchange::shuffle, same_bits<unsigned long long>(value), lane));
}
template <class T>
inline T __shfl_xor_sync(unsigned long long lanes, T value, int distance, int width) {
  return __shfl_sync(lanes, value, threadIdx.x ^ distance, width);
}
#endif

// mma.m16n8k4 in double precision, in a kernel whose blocks run one at a time. A lane can be one
// call ahead of the others, so the calls take turns between two sets of factors.
inline void emulated_matrix_unit(double top, double bottom, double right, double (&sums)[4]) {
  static double factors[2][1024][3];
  static unsigned char calls[1024];
  double(*const warp)[3] = factors[calls[threadIdx.x]++ % 2] + threadIdx.x / 32 * 32;
  const int lane = threadIdx.x % 32;
  warp[lane][0] = top, warp[lane][1] = bottom, warp[lane][2] = right;
  __syncwarp(0xffffffff);
  for (int i = 0; i < 4; ++i)
    for (int k = 0; k < 4; ++k)
      sums[i] = __builtin_fma(warp[lane / 4 * 4 + k][i / 2], warp[lane % 4 * 8 + i % 2 * 4 + k][2], sums[i]);
}

// Threads switch only where they wait, so plain updates are atomic.
#define EMULATED_ATOMIC(name, update) \
  template <class T> inline T name(T* address, T value) { const T old = *address; *address = update; return old; }
EMULATED_ATOMIC(atomicAdd, old + value)
EMULATED_ATOMIC(atomicMax, old > value ? old : value)
EMULATED_ATOMIC(atomicMin, old < value ? old : value)
EMULATED_ATOMIC(atomicOr, old | value)
EMULATED_ATOMIC(atomicExch, value)
template <class T>
inline T atomicCAS(T* address, T expected, T value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

inline int __float_as_int(float x) { return same_bits<int>(x); }
inline float __int_as_float(int x) { return same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return same_bits<double>(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

#define EMULATED_MATH(R, f)                                                                      \
  R fabs##f(R), sqrt##f(R), fma##f(R, R, R), copysign##f(R, R), fmax##f(R, R), fmin##f(R, R),    \
      ldexp##f(R, int), floor##f(R), hypot##f(R, R), log2##f(R), exp2##f(R), exp##f(R),           \
      expm1##f(R), log##f(R), log1p##f(R), sin##f(R), cos##f(R), atan2##f(R, R);
extern "C" { EMULATED_MATH(float, f) EMULATED_MATH(double, ) }
// Older C libraries lack these.
#define sinpi(x) sin(3.141592653589793 * (x))
#define cospi(x) cos(3.141592653589793 * (x))
#define sinpif(x) float(sinpi(x))
#define cospif(x) float(cospi(x))

// -1, 0 or 1 as a fixed function of x and the launch's seed, or `usual` without a seed.
extern unsigned emulated_noise_seed;
inline int noise(double x, int usual) {
  if (!emulated_noise_seed) return usual;
  if (emulated_noise_seed == 255) return 1 << 20;  // RUINOUS in __init__.py
  const unsigned long long bits = same_bits<unsigned long long>(x) + emulated_noise_seed;
  return int(((bits ^ bits >> 32) * 0x9e3779b97f4a7c15 >> 40) % 3) - 1;
}
// Spoilt like the hardware's first guess, so that a missing refinement shows.
inline float rsqrtf(float x) { return (1 + noise(x, 1) * 0x1p-22f) / sqrtf(x); }
inline double rsqrt(double x) { return (1 + noise(x, 1) * 0x1p-21) / sqrt(x); }
inline float __frcp_rn(float x) { return (1 + noise(x, 0) * 0x1p-23) / x; }
inline double __drcp_rn(double x) { return (1 + noise(x, 0) * 0x1p-21) / x; }

template <class R>
inline R sum_of_rounded(R a, R b) {
  asm("" : "+g"(a), "+g"(b));
  return a + b;
}
inline float __fadd_rn(float a, float b) { return sum_of_rounded(a, b); }
inline double __dadd_rn(double a, double b) { return sum_of_rounded(a, b); }

// Calls a kernel with arguments that arrive as an array of 64-bit integers.
template <class... Parameters>
struct Caller {
  template <int... I>
  static void call(void (*kernel)(Parameters...), const long long* arguments) {
    kernel((Parameters)arguments[I]...);
  }
};
template <class... Parameters>
inline int call_kernel(void (*kernel)(Parameters...), const long long* arguments) {
  if (arguments) Caller<Parameters...>::template call<__integer_pack(int(sizeof...(Parameters)))...>(kernel, arguments);
  return sizeof...(Parameters);
}
