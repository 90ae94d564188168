// A warp's part of a matrix product, 8 Rows x 32 entries, in its lanes' registers.
#pragma once
#include "_backends/gpu/core/instructions.cuh"
#include "_backends/gpu/core/pack.cuh"

// Lane 4 g + t holds in sums[r][u][c] the entry of row dealt_index(g, r) and column
// dealt_index(2 t + u, c) of its warp's part. That is the layout of the matrix unit.
template <class T, int Rows>
struct LaneSums {
  T sums[Rows][2][4] = {};
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;

  // Adds Depth terms. Each operand has an aligned line for each of them.
  template <int Depth, bool ConjugatesA = false>
  XL_INLINE void add(const T* a_slab, int a_stride, const T* b_slab, int b_stride) {
    T a[Rows], b[4];
    const auto load_a = [&](int k) {
      load_dealt(a_slab + k * a_stride, g, a);
#pragma unroll
      for (int r = 0; r < Rows; ++r) a[r] = ConjugatesA ? conj(a[r]) : a[r];
    };
    if constexpr (kHasMatrixUnit && sizeof(RealOf<T>) == 8) {
#pragma unroll
      for (int k = 0; k < Depth; k += 4) {
        load_a(k + t);
        load_dealt(b_slab + (k + t) * b_stride, g, b);
        add_on_matrix_unit(a, b);
      }
    } else {
#pragma unroll
      for (int k = 0; k < Depth; ++k) {
        load_a(k);
#pragma unroll
        for (int u = 0; u < 2; ++u) {
          load_dealt(b_slab + k * b_stride, 2 * t + u, b);
#pragma unroll
          for (int r = 0; r < Rows; ++r)
#pragma unroll
            for (int c = 0; c < 4; ++c) sums[r][u][c] = multiply_add(a[r], b[c], sums[r][u][c]);
        }
      }
    }
  }

  // Moves these sums to `totals`, and keeps what rounding lost there, as in Kahan's summation.
  XL_INLINE void carry_to(LaneSums& totals) {
#pragma unroll
    for (int i = 0; i < 8 * Rows; ++i) {
      T &part = sums[i / 8][i / 4 % 2][i % 4], &total = totals.sums[i / 8][i / 4 % 2][i % 4];
      const T before = total;
      total += part;
      part += before - total;
    }
  }

 private:
  XL_INLINE void add_on_matrix_unit(const T (&a)[Rows], const T (&b)[4]) {
#pragma unroll
    for (int r = 0; r < Rows; r += 2)
#pragma unroll
      for (int c = 0; c < 4; ++c) {
        T &p = sums[r][0][c], &q = sums[r][1][c], &x = sums[r + 1][0][c], &y = sums[r + 1][1][c];
        if constexpr (kIsComplex<T>) {
          matrix_multiply_add(a[r].re, a[r + 1].re, b[c].re, p.re, q.re, x.re, y.re);
          matrix_multiply_add(a[r].re, a[r + 1].re, b[c].im, p.im, q.im, x.im, y.im);
          matrix_multiply_add(a[r].im, a[r + 1].im, -b[c].im, p.re, q.re, x.re, y.re);
          matrix_multiply_add(a[r].im, a[r + 1].im, b[c].re, p.im, q.im, x.im, y.im);
        } else {
          matrix_multiply_add(a[r], a[r + 1], b[c], p, q, x, y);
        }
      }
  }
};
