// The backward pass of f(A) = V f(w) V^H for a real f, and stacks of order n <= CAPACITY.
//
// In:  V, G, and w with f and f' there.
// Out: `for_a` and `for_mapped`, the cotangents of A and of f(w).
// Who: a block for MATRICES matrices.
//
// This is `vjp` of _derivatives/matrix_function.py, in one pass over memory, with the rule of
// divided_differences.py. V and the cotangent G have any strides. `w`, `mapped` = f(w), `slopes` =
// f'(w) and the results are contiguous. f is allowed `rounding` units of rounding. If `for_mapped`
// is null, its part goes to `for_a` too. Shared memory: three buffers of small_tiles.cuh, then
// MATRICES * CAPACITY samples of four reals.
#include "_derivatives/small_tiles.cuh"

struct Sample {
  Real w, value, slope, noise;
};

// The noise that an f which cancels may hide. `unit` is the largest |w|, or one if that is less.
XL_INLINE Real hidden_noise(Sample p, Real largest_noise, Real unit) {
  constexpr Real kPart = sizeof(Real) == 4 ? 2.4221818e-5 : 3.666852862501036e-11;  // eps^(2/3)
  return smaller(largest_noise, kPart * abs1(p.slope) * larger(abs1(p.w), unit));
}

XL_INLINE Real divided_difference(Sample p, Sample q, Real largest_noise, Real unit) {
  const Real gap = q.w - p.w, rise = q.value - p.value;
  const Real mean_slope = Real(0.5) * p.slope + Real(0.5) * q.slope;
  const Real miss = abs1(rise - mean_slope * gap);
  const Real hidden = hidden_noise(p, largest_noise, unit) + hidden_noise(q, largest_noise, unit);
  const bool cancels = miss > abs1((q.slope - p.slope) * gap) && 2 * miss <= hidden;
  return miss <= p.noise + q.noise || cancels || gap == 0 ? mean_slope : rise / gap;
}

struct HermitianPart {
  Matrix<Scalar> matrix;
  XL_INLINE Scalar operator()(int i, int j) const {
    return Real(0.5) * (matrix(i, j) + conj(matrix(j, i)));
  }
};

XL_KERNEL(kThreads)
function_gradient(const Scalar* v, long long v_matrix, long long v_row, long long v_column,
                  int v_conjugated, const Scalar* g, long long g_matrix, long long g_row,
                  long long g_column, int g_conjugated, long long batch, int n, int rounding,
                  const Real* w, const Real* mapped, const Real* slopes, Scalar* for_a,
                  Real* for_mapped) {
  Scalar* const buffers = shared_memory<Scalar>();
  stage({v, v_matrix, v_row, v_column, v_conjugated}, batch, n, buffers);
  stage({g, g_matrix, g_row, g_column, g_conjugated}, batch, n, buffers + kBuffer);
  const long long index = stack_index(own_place());
  // A place past the end of the stack has nothing to do, but must reach the barriers.
  if (index >= batch) n = 0;
  Sample* const samples = reinterpret_cast<Sample*>(buffers + 3 * kBuffer) + own_place() * CAPACITY;
  for (int i = threadIdx.x % (kSide * kSide); i < n; i += kSide * kSide) {
    const Real x = w[index * n + i], value = mapped[index * n + i], slope = slopes[index * n + i];
    samples[i] = {x, value, slope, rounding * Limits<Real>::eps * (abs1(value) + abs1(x * slope))};
  }
  __syncthreads();

  const Matrix<Scalar> basis = own_matrix(buffers), change = own_matrix(buffers + kBuffer);
  const Matrix<Scalar> halfway = own_matrix(buffers + 2 * kBuffer);
  Real largest_noise = 0, unit = 0;
  for (int i = 0; i < n; ++i) {
    largest_noise = larger(largest_noise, samples[i].noise);
    unit = larger(unit, smaller(abs1(samples[i].w), Real(1)));
  }
  multiply_into(halfway, change, basis, n);
  __syncthreads();
  multiply(Adjoint{basis}, halfway, n, [&](int i, int j, Scalar entry) {
    const bool apart = for_mapped && i == j;
    if (apart) for_mapped[index * n + i] = real(entry);
    change(i, j) =
        entry * (apart ? 0 : divided_difference(samples[i], samples[j], largest_noise, unit));
  });
  __syncthreads();
  multiply_into(halfway, basis, HermitianPart{change}, n);
  __syncthreads();
  multiply_into({for_a + index * n * n, n}, halfway, Adjoint{basis}, n);
}
