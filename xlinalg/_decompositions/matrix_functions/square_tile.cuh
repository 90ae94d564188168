// One block's tile of C = A B + addend, or with Adjoint A B^H + addend, for row-major n x n
// matrices. The block must be synced.
//
// Defines: ON_UNIT, whether the shape is unit_product.cuh's or product.cuh's.
#pragma once
#include "_backends/gpu/core/pack.cuh"

#if ON_UNIT
#include "_backends/gpu/core/unit_product.cuh"

constexpr int kSquareThreads = kUnitThreads;
constexpr int kSquareRows = kUnitRows, kSquareColumns = kUnitColumns;

// Inlined, it would share its registers with all that the caller keeps.
template <bool Adjoint, class Addend>
__device__ __noinline__ void multiply_tile(const Scalar* a, const Scalar* b, Scalar* c, int n,
                                           int top, int left, Addend addend) {
  const Target target{in_global_memory(c) + top * n + left, n, n - top, n - left};
  UnitSums<> sums(target.rows, target.columns);
  sums.add(Factor<true>{a + top * n, n, n, target.rows},
           Factor<Adjoint, Adjoint>{b + (Adjoint ? left * n : left), n, n, target.columns}, n);
  sums.add_entries([&](int i, int j) {
    return widened(target.has(i, j) ? addend(top + i, left + j) : Scalar(0));
  });
  sums.store(target);
}
#else
#include "_backends/gpu/core/product.cuh"

constexpr int kSquareThreads = kProductThreads;
constexpr int kSquareRows = kTileRows, kSquareColumns = kTileColumns;

template <bool Adjoint>
struct RightFactor : Stored<Scalar, Adjoint> {
  XL_INLINE Scalar operator()(int k, int index) const {
    const Scalar entry = Stored<Scalar, Adjoint>::operator()(k, index);
    return Adjoint ? conj(entry) : entry;
  }
};

template <class Addend>
struct SumTile {
  Scalar* matrix;
  int n, top, left;
  Addend addend;

  XL_INLINE bool contains(int i, int j) const { return top + i < n && left + j < n; }
  XL_INLINE Scalar load(int i, int j) const { return addend(top + i, left + j); }
  XL_INLINE void store(int i, int j, Scalar old, Scalar sum) const {
    matrix[(top + i) * n + left + j] = old + sum;
  }
};

template <bool Adjoint, class Addend>
XL_INLINE void multiply_tile(const Scalar* a, const Scalar* b, Scalar* c, int n, int top, int left,
                             Addend addend) {
  multiply_operands<Scalar>(Stored<Scalar, true>{a + top * n, n, n, n - top},
                            RightFactor<Adjoint>{{b + (Adjoint ? left * n : left), n, n, n - left}},
                            n, SumTile<Addend>{c, n, top, left, addend});
}
#endif
