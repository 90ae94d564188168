// Everything that differs between CUDA and HIP. No other kernel file may ask which one it runs on.
//
// The compiler defines XL_LANES, the threads in a warp or wave. The tests' emulator supplies
// CUDA's intrinsics, so it takes the CUDA branches, except those that hold PTX.
#pragma once

#if defined(__HIP__) || defined(__HIPCC_RTC__)
#define XL_HIP 1
#endif

#define XL_INLINE __device__ __forceinline__
// For functions that constants outside any function may call: hipRTC evaluates those as host code.
#ifdef XL_HIP
#define XL_CONSTEXPR __host__ XL_INLINE constexpr
#else
#define XL_CONSTEXPR XL_INLINE constexpr
#endif
// Opens an entry point. Its arguments are pointers and integers. The bounds are the threads in a
// block and, optionally, the blocks that the registers must let a multiprocessor hold.
#ifdef XL_HIP
// HIP's second bound counts the waves on one of a multiprocessor's four SIMDs, not blocks.
#define XL_BOUNDS(threads, blocks, ...) \
  __launch_bounds__(threads, ((threads) * (blocks) + 4 * XL_LANES - 1) / (4 * XL_LANES))
#define XL_KERNEL(...) extern "C" __global__ void XL_BOUNDS(__VA_ARGS__, 1, )
#else
#define XL_KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
#endif

// All shared memory is dynamic: the launcher says how much.
extern __shared__ __attribute__((aligned(16))) unsigned char xl_shared_memory[];

constexpr int kLanes = XL_LANES;

#if XL_LANES == 64 || defined(XL_HIP)
using LaneMask = unsigned long long;
#else
using LaneMask = unsigned;
#endif

template <class T>
XL_INLINE T* shared_memory() {
  return reinterpret_cast<T*>(xl_shared_memory);
}

#ifdef XL_HIP
// A wave runs in step, so lanes only need their memory accesses ordered.
XL_INLINE void sync_lanes(LaneMask) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
template <class T>
XL_INLINE T shuffle(LaneMask, T value, int source, int width) {
  return __shfl(value, source, width);
}
template <class T>
XL_INLINE T shuffle_xor(LaneMask, T value, int distance, int width) {
  return __shfl_xor(value, distance, width);
}
XL_INLINE LaneMask ballot(LaneMask lanes, bool vote) { return __ballot(vote) & lanes; }
// Goes in the body of every loop that waits for another block.
XL_INLINE void pause_spinning() { __builtin_amdgcn_s_sleep(1); }
#else
XL_INLINE void sync_lanes(LaneMask lanes) { __syncwarp(lanes); }
template <class T>
XL_INLINE T shuffle(LaneMask lanes, T value, int source, int width) {
  return __shfl_sync(lanes, value, source, width);
}
template <class T>
XL_INLINE T shuffle_xor(LaneMask lanes, T value, int distance, int width) {
  return __shfl_xor_sync(lanes, value, distance, width);
}
XL_INLINE LaneMask ballot(LaneMask lanes, bool vote) { return __ballot_sync(lanes, vote) & lanes; }
// Goes in the body of every loop that waits for another block.
XL_INLINE void pause_spinning() {
#ifndef __CUDA_ARCH__
  __nanosleep(0);  // The emulator switches threads here; on a GPU sleeping only adds latency.
#endif
}
#endif

// x, computed by this point. The compiler would otherwise move the computation into the condition
// that uses it, and so turn a predicated instruction into a branch.
#ifdef __CUDA_ARCH__
XL_INLINE float settled(float x) {
  asm volatile("" : "+f"(x));
  return x;
}
XL_INLINE double settled(double x) {
  asm volatile("" : "+d"(x));
  return x;
}
#else
XL_INLINE float settled(float x) { return x; }
XL_INLINE double settled(double x) { return x; }
#endif

// The pointer, which points to global memory. A function that is not inlined cannot tell that.
template <class T>
XL_INLINE T* in_global_memory(T* pointer) {
#ifdef __CUDA_ARCH__
  __builtin_assume(__isGlobal(pointer));
#endif
  return pointer;
}

// a + b, which the compiler may not fuse with the product that gave a or b.
#ifdef XL_HIP
template <class T>
XL_INLINE T unfused_sum(T a, T b) {
#pragma clang fp contract(off)
  return a + b;
}
#else
XL_INLINE int unfused_sum(int a, int b) { return a + b; }
XL_INLINE float unfused_sum(float a, float b) { return __fadd_rn(a, b); }
XL_INLINE double unfused_sum(double a, double b) { return __dadd_rn(a, b); }
#endif

// 1/sqrt(x) and 1/x to about 20 bits, for normal x. scalar.cuh refines them to full precision.
#ifdef __CUDA_ARCH__
XL_INLINE float rough_inverse_sqrt(float x) {
  float y;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}
XL_INLINE double rough_inverse_sqrt(double x) {
  double y;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
  return y;
}
XL_INLINE float rough_reciprocal(float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}
XL_INLINE double rough_reciprocal(double x) {
  double y;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
  return y;
}
#else
XL_INLINE float rough_inverse_sqrt(float x) { return rsqrtf(x); }
XL_INLINE double rough_inverse_sqrt(double x) { return rsqrt(x); }
XL_INLINE float rough_reciprocal(float x) { return __frcp_rn(x); }
XL_INLINE double rough_reciprocal(double x) { return __drcp_rn(x); }
#endif
