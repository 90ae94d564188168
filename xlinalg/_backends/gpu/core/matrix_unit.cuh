// The double-precision matrix unit of the H100, for entries of all four types, and the copies to
// shared memory that feed it. Single precision is widened: the unit is as fast as the ordinary
// units are in single precision, and needs far fewer instructions.
//
// Lane 4 g + t of a warp holds entries (g, t) and (g + 8, t) of a 16 x 4 left factor, and (t, g) of
// a 4 x 8 right one. Of their product it holds, in this order, (g, 2 t), (g, 2 t + 1), (g + 8, 2 t)
// and (g + 8, 2 t + 1). The forms without PTX are for the emulator: no other GPU compiles this.
#pragma once
#include "_backends/gpu/core/instructions.cuh"
#include "_backends/gpu/core/pack.cuh"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1030
XL_INLINE void add_real_product(double top, double bottom, double right, double (&sums)[4]) {
  matrix_multiply_add(top, bottom, right, sums[0], sums[1], sums[2], sums[3]);
}

// A cast would spend a second instruction on flushing subnormal numbers.
XL_INLINE double widened_part(double x) { return x; }
XL_INLINE double widened_part(float x) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(x));
  return wide;
}
XL_INLINE Real narrowed_part(double x) {
  if constexpr (sizeof(Real) == 8) return x;
  float narrow;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(narrow) : "d"(x));
  return narrow;
}

// Starts to copy an aligned item to shared memory, or zeros unless it `exists`.
template <class Item>
XL_INLINE void start_copy(Item* to, const Item* from, bool exists = true) {
  const unsigned place = __cvta_generic_to_shared(to), size = exists ? sizeof(Item) : 0;
  if constexpr (sizeof(Item) == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(place), "l"(from),
                 "r"(size));
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(place), "l"(from),
                 "n"(sizeof(Item)), "r"(size));
}
XL_INLINE void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }
// Waits for all of this thread's groups but the latest `Pending`.
template <int Pending>
XL_INLINE void await_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}
#else
XL_INLINE void add_real_product(double top, double bottom, double right, double (&sums)[4]) {
  emulated_matrix_unit(top, bottom, right, sums);
}
XL_INLINE double widened_part(Real x) { return x; }
XL_INLINE Real narrowed_part(double x) { return Real(x); }

template <class Item>
XL_INLINE void start_copy(Item* to, const Item* from, bool exists = true) {
  *to = exists ? *from : Item{};
}
XL_INLINE void close_copy_group() {}
template <int Pending>
XL_INLINE void await_copy_groups() {}
#endif

#if XL_COMPLEX
using Wide = Complex<double>;
XL_INLINE Wide widened(Scalar z) { return {widened_part(z.re), widened_part(z.im)}; }
XL_INLINE Scalar narrowed(Wide z) { return {narrowed_part(z.re), narrowed_part(z.im)}; }
#else
using Wide = double;
XL_INLINE Wide widened(Scalar x) { return widened_part(x); }
XL_INLINE Scalar narrowed(Wide x) { return narrowed_part(x); }
#endif

// A lane's part of a 16 x 8 product. With REAL_PRODUCTS = 3 a complex product takes three real
// ones, as Gauss's does. Its error is then small beside its modulus, but not beside each part.
class UnitTile {
 public:
  XL_INLINE void set(int i, Wide entry) {
    re_[i] = real(entry), im_[i] = imag(entry), both_[i] = 0;
  }

  XL_INLINE Wide operator[](int i) const {
#if XL_COMPLEX
    if constexpr (REAL_PRODUCTS == 3) return {re_[i] + both_[i], im_[i] + both_[i]};
    else return {re_[i], im_[i]};
#else
    return re_[i];
#endif
  }

  XL_INLINE void add(Wide top, Wide bottom, Wide right) {
    if constexpr (REAL_PRODUCTS == 3) {
      add_real_product(real(top) + imag(top), real(bottom) + imag(bottom), real(right), both_);
      add_real_product(imag(top), imag(bottom), -real(right) - imag(right), re_);
      add_real_product(real(top), real(bottom), imag(right) - real(right), im_);
    } else {
      add_real_product(real(top), real(bottom), real(right), re_);
      if constexpr (REAL_PRODUCTS == 1) return;
      add_real_product(real(top), real(bottom), imag(right), im_);
      add_real_product(imag(top), imag(bottom), -imag(right), re_);
      add_real_product(imag(top), imag(bottom), real(right), im_);
    }
  }

 private:
  double re_[4] = {}, im_[4] = {}, both_[4] = {};
};
