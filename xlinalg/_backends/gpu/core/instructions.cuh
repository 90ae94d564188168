// Three things that NVIDIA GPUs do in one instruction, each beside its portable form.
#pragma once
#include "_backends/gpu/core/scalar.cuh"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
XL_INLINE unsigned load_acquire(const unsigned* word) {
  unsigned value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  return value;
}
XL_INLINE void add_release(unsigned* word, unsigned amount) {
  asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(word), "r"(amount) : "memory");
}
#else
XL_INLINE unsigned load_acquire(const unsigned* word) {
  const unsigned value = *static_cast<const volatile unsigned*>(word);
  __threadfence();
  return value;
}
XL_INLINE void add_release(unsigned* word, unsigned amount) {
  __threadfence();
  atomicAdd(word, amount);
}
#endif

// A warp's C += A B in IEEE double precision, for A of 16 x 4 and B of 4 x 8. Lane 4 g + t holds
// A(g, t), A(g + 8, t) and B(t, g), and columns 2 t and 2 t + 1 of C's rows g and g + 8.
// Later consumer GPUs accept the instruction, but their ordinary units are no slower.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1030
constexpr bool kHasMatrixUnit = true;
XL_INLINE void matrix_multiply_add(double a_top, double a_bottom, double b, double& top_left,
                                   double& top_right, double& bottom_left, double& bottom_right) {
  asm volatile(
      "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(top_left), "+d"(top_right), "+d"(bottom_left), "+d"(bottom_right)
      : "d"(a_top), "d"(a_bottom), "d"(b));
}
#else
constexpr bool kHasMatrixUnit = false;  // product.cuh then uses ordinary multiply-adds.
template <class... Operands>
XL_INLINE void matrix_multiply_add(Operands...);
#endif
