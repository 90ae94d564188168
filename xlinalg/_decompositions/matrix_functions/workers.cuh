// The threads that share one matrix in global memory: TEAM lanes, or if that is zero a crew of
// blocks in square_tile.cuh's shape. They are a team as in team.cuh, and can also multiply
// matrices.
//
// Scratch: for a crew, a double for each block in `shares`, and the products' shared memory.
#pragma once
#include "_backends/gpu/core/crew.cuh"
#include "_backends/gpu/core/matrix.cuh"
#include "_backends/gpu/core/status.cuh"
#include "_backends/gpu/core/team.cuh"

// What `multiply` adds to a product that stands alone.
struct NoAddend {
  XL_INLINE Scalar operator()(int, int) const { return Scalar(0); }
};

#if TEAM
// A lane keeps a column in its registers.
constexpr int kWorkersThreads = THREADS, kWorkersBlocks = TEAM * sizeof(Scalar) > 128 ? 3 : 4;

struct Workers : Lanes<TEAM> {
  const long long matrix = (1LL * blockIdx.x * THREADS + threadIdx.x) / TEAM;
  const int n;

  XL_INLINE Workers(int order, int, unsigned*, double*) : n(order) {}

  // C <- A B + addend, or with Adjoint A B^H + addend, for row-major matrices. Ends with a sync.
  template <bool Adjoint = false, class Addend = NoAddend>
  XL_INLINE void multiply(const Scalar* a, const Scalar* b, Scalar* c, Addend addend = {}) {
    if (rank < n) {
      Scalar column[TEAM];
#pragma unroll
      for (int k = 0; k < TEAM; ++k)
        column[k] = k >= n ? Scalar(0) : Adjoint ? conj(b[rank * n + k]) : b[k * n + rank];
#pragma unroll 1
      for (int i = 0; i < n; ++i) {
        Scalar sum = Scalar(0);
#pragma unroll
        for (int k = 0; k < TEAM; ++k)
          if (k < n) sum = multiply_add(a[i * n + k], column[k], sum);
        c[i * n + rank] = sum + addend(i, rank);
      }
    }
    sync();
  }
};
#else
#include "_decompositions/matrix_functions/square_tile.cuh"

constexpr int kWorkersThreads = kSquareThreads, kWorkersBlocks = RESIDENT_BLOCKS;

class Workers {
  Crew crew_;
  double* const shares_;

 public:
  const long long matrix = crew_.problem;
  const int n, rank = crew_.thread(), size = crew_.threads();

  XL_INLINE Workers(int order, int blocks, unsigned* barriers, double* shares)
      : crew_(blocks, barriers), shares_(shares + crew_.problem * blocks), n(order) {}

  XL_INLINE void sync() { crew_.sync(); }
  template <class R>
  XL_INLINE R sum(R value) {
    return combined(Warp32().sum(value), [](R a, R b) { return a + b; });
  }
  template <class R>
  XL_INLINE R max(R value) {
    return combined(Warp32().max(value), [](R a, R b) { return symmetric_max(a, b); });
  }
  XL_INLINE bool any(bool vote) { return max(int(vote)); }

  template <bool Adjoint = false, class Addend = NoAddend>
  XL_INLINE void multiply(const Scalar* a, const Scalar* b, Scalar* c, Addend addend = {}) {
    const int down = ceil_div(n, kSquareRows), tiles = down * ceil_div(n, kSquareColumns);
#pragma unroll 1
    for (int tile = crew_.rank; tile < tiles; tile += crew_.size) {
      multiply_tile<Adjoint>(a, b, c, n, tile % down * kSquareRows, tile / down * kSquareColumns,
                             addend);
      __syncthreads();
    }
    sync();
  }

 private:
  // Not `Block`, since a block may be half of a wave.
  template <class R, class Combine>
  XL_INLINE R combined(R value, Combine combine) {
    R* const slots = shared_memory<R>();
    if (threadIdx.x % 32 == 0) slots[threadIdx.x / 32] = value;
    __syncthreads();
    value = slots[0];
#pragma unroll
    for (int warp = 1; warp < kSquareThreads / 32; ++warp) value = combine(value, slots[warp]);
    __syncthreads();
    if (crew_.size == 1) return value;
    if (threadIdx.x == 0) shares_[crew_.rank] = value;
    sync();
    value = R(shares_[0]);
#pragma unroll 4
    for (int block = 1; block < crew_.size; ++block) value = combine(value, R(shares_[block]));
    sync();
    return value;
  }
};
#endif

XL_KERNEL(kWorkersThreads, kWorkersBlocks)
clear_barriers(unsigned* words, int count) { clear_words(words, count); }

// The largest real or imaginary part in a matrix, or infinity if one is not finite.
XL_INLINE Real peak_of(Workers& workers, const Scalar* a) {
  Real peak = 0;
  XL_SHARE_OUT_UNROLLED(4, k, workers, 0, workers.n * workers.n)
    peak = larger(peak, is_finite(a[k]) ? max_part(a[k]) : infinity<Real>());
  return workers.max(peak);
}

// The status of X, which is meant to be a function of A, and so must commute with it. One vector
// tries that. A and X must be synced. Scratch: 2 n scalars.
XL_INLINE Status checked(Workers& workers, const Scalar* a, const Scalar* x, Real tolerance,
                         Scalar* scratch) {
  const int n = workers.n;
  const Real a_peak = peak_of(workers, a), x_peak = peak_of(workers, x);
  if (!is_finite(x_peak)) return kOverflowed;
  // Near underflow, entries have lost their digits.
  const auto scale_for = [](Real peak) {
    return power_of_two<Real>(scaling_exponent(larger(peak, kSafeSquare<Real>)));
  };
  const Real a_scale = scale_for(a_peak), x_scale = scale_for(x_peak);
  XL_SHARE_OUT(j, workers, 0, n) {
    Scalar by_a = Scalar(0), by_x = Scalar(0);
#pragma unroll 8
    for (int i = 0; i < n; ++i) {
      const Real probe = Real(i * i % 13 + i % 3 - 5) * Real(0.125);
      by_a += a[i * n + j] * a_scale * probe, by_x += x[i * n + j] * x_scale * probe;
    }
    scratch[2 * j] = by_a, scratch[2 * j + 1] = by_x;
  }
  workers.sync();
  bool commutes = true;
  XL_SHARE_OUT(j, workers, 0, n) {
    Scalar gap = Scalar(0);
#pragma unroll 8
    for (int i = 0; i < n; ++i)
      gap +=
          scratch[2 * i] * (x[i * n + j] * x_scale) - scratch[2 * i + 1] * (a[i * n + j] * a_scale);
    commutes &= abs1(gap) <= n * tolerance;
  }
  return workers.any(!commutes) ? kInconsistent : kSolved;
}
