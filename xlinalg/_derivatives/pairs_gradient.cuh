// The backward pass of w, V = eigh(A), for stacks of order n <= CAPACITY.
//
// In:  V, its cotangent G, a triangle of A, and w with its cotangent, which may be null.
// Out: `for_a`, the cotangent of A.
// Who: a block for MATRICES matrices.
//
// This is `vjp` of _decompositions/eigh/derivatives.py for the standard problem, with the rules of
// gaps.py. V, G and A have any strides, and the other arrays are contiguous. Shared memory: three
// buffers of small_tiles.cuh, then MATRICES * CAPACITY records of four reals.
#include "_derivatives/small_tiles.cuh"

// Of one eigenvalue. All but `size` are scaled, since subnormal numbers would be flushed to zero.
struct Record {
  Real w;
  Real shift, margin;  // How far the solver's errors have moved it, and how far they might have.
  Real size;           // The largest entry in its column of V^H G, among the close pairs.
};
constexpr int kScaledExponent = 30;

// The Hermitian matrix for which a triangle stands, scaled.
struct Whole {
  Matrix<Scalar> triangle;
  bool lower;
  Real scale;
  XL_INLINE Scalar operator()(int i, int j) const {
    if (i == j) return Scalar(real(triangle(i, i)) * scale);
    return ((i > j) == lower ? triangle(i, j) : conj(triangle(j, i))) * scale;
  }
};

// Its members are alike in all the threads of a place.
struct Spectrum {
  Record* records;
  int n;
  Real resolution, limit;

  XL_INLINE Real gap(int i, int j) const { return records[j].w - records[i].w; }
  XL_INLINE bool is_close(int i, int j) const { return abs1(gap(i, j)) <= limit; }

  // Whether the pair's basis stays as it is. Needs `judge` if a close pair has a gap.
  XL_INLINE bool is_fixed(int i, int j) const {
    if (!is_close(i, j)) return false;
    if (gap(i, j) == 0) return true;
    const bool is_resolved = abs1(gap(i, j)) > records[i].margin + records[j].margin;
    return !is_resolved && records[i].shift + records[j].shift != 0;
  }

  template <class Work>
  XL_INLINE void for_own_columns(Work work) const {
    for (int j = threadIdx.x % (kSide * kSide); j < n; j += kSide * kSide) work(j);
  }
};

// |x|^T |A| |x| for column j of the basis, within a factor of two.
XL_INLINE Real sensitivity(Whole a, Matrix<Scalar> basis, int n, int j) {
  Real sum = 0;
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
    Real row = 0;
#pragma unroll 1
    for (int k = 0; k <= i; ++k) row += magnitude(a(i, k)) * magnitude(basis(k, j));
    sum += row * magnitude(basis(i, j));
  }
  return 2 * sum;
}

// Entry (i, j) of a product. Few matrices need `judge`, and tiles would double the time to compile.
template <class Left, class Right>
XL_INLINE Scalar entry_of(Left left, Right right, int n, int i, int j) {
  Scalar sum = Real(0);
#pragma unroll 2
  for (int k = 0; k < n; ++k) sum = multiply_add(left(i, k), right(k, j), sum);
  return sum;
}

// Fills in the shifts and the margins. It overwrites the triangle.
XL_INLINE void judge(Spectrum spectrum, Whole a, Matrix<Scalar> basis, Matrix<Scalar> halfway) {
  const int n = spectrum.n;
  Record* const records = spectrum.records;
  const Matrix<Scalar> residual = a.triangle;
  spectrum.for_own_columns([&](int j) {
    records[j].margin = spectrum.resolution / 2 * abs1(records[j].w) +
                        2 * Limits<Real>::eps * sensitivity(a, basis, n, j);
  });
  for_own_entries(n, [&](int i, int j) { halfway(i, j) = entry_of(a, basis, n, i, j); });
  __syncthreads();
  for_own_entries(n, [&](int i, int j) {
    const Real one = i == j, w = records[j].w;
    residual(i, j) = (entry_of(Adjoint{basis}, halfway, n, i, j) - Scalar(one * w)) -
                     (entry_of(Adjoint{basis}, basis, n, i, j) - Scalar(one)) * w;
  });
  __syncthreads();
  spectrum.for_own_columns([&](int j) {
    Real shift = 0;
#pragma unroll 1
    for (int i = 0; i < n; ++i) {
      const Real miss = magnitude(residual(i, j)), distance = abs1(spectrum.gap(i, j));
      shift += distance > miss ? miss * (miss / distance) : miss;
    }
    records[j].shift = shift;
    records[j].margin += 2 * shift;
  });
  __syncthreads();
}

XL_KERNEL(kThreads)
pairs_gradient(const Scalar* v, long long v_matrix, long long v_row, long long v_column,
               int v_conjugated, const Scalar* g, long long g_matrix, long long g_row,
               long long g_column, int g_conjugated, const Scalar* a, long long a_matrix,
               long long a_row, long long a_column, int a_conjugated, long long batch, int n,
               int lower, const Real* w, const Real* for_w, Scalar* for_a) {
  Scalar* const buffers = shared_memory<Scalar>();
  const Matrix<Scalar> basis = own_matrix(buffers), change = own_matrix(buffers + kBuffer);
  const Matrix<Scalar> halfway = own_matrix(buffers + 2 * kBuffer);
  Record* const records = reinterpret_cast<Record*>(buffers + 3 * kBuffer) + own_place() * CAPACITY;
  const long long index = stack_index(own_place());
  // A place past the end of the stack has nothing to do, but must reach the barriers.
  const int order = index < batch ? n : 0;
  w += index * n;

  const Real peak = order ? larger(abs1(w[0]), abs1(w[n - 1])) : 0;
  const Real scale = power_of_two<Real>(scaling_exponent(peak, kScaledExponent));
  const Real resolution = 16 * Limits<Real>::eps * square_root(square_root(Real(n)));
  const Spectrum spectrum{records, order, resolution, resolution * (peak * scale)};
  stage({v, v_matrix, v_row, v_column, v_conjugated}, batch, n, buffers);
  spectrum.for_own_columns([&](int j) { records[j].w = w[j] * scale; });
  __syncthreads();

  // The values ascend, so a close pair with a gap has neighbours that are one.
  bool is_doubtful = false;
  spectrum.for_own_columns([&](int j) {
    is_doubtful |= j > 0 && spectrum.is_close(j - 1, j) && spectrum.gap(j - 1, j) != 0;
  });
  if (__syncthreads_or(is_doubtful)) {
    stage({a, a_matrix, a_row, a_column, a_conjugated}, batch, n, buffers + kBuffer);
    __syncthreads();
    judge(spectrum, {change, lower != 0, scale}, basis, halfway);
  }

  stage({g, g_matrix, g_row, g_column, g_conjugated}, batch, n, buffers + kBuffer);
  __syncthreads();
  const Matrix<Scalar> mixing = halfway;
  multiply_into(mixing, Adjoint{basis}, change, order);
  __syncthreads();
  spectrum.for_own_columns([&](int j) {
    Real size = 0;
#pragma unroll 1
    for (int i = 0; i < order; ++i)
      if (spectrum.is_close(i, j)) size = larger(size, magnitude(mixing(i, j)));
    records[j].size = size;
  });
  __syncthreads();
  for_own_entries(order, [&](int i, int j) {
    const Scalar turn = mixing(i, j) - conj(mixing(j, i));
    const bool is_noise = spectrum.is_close(i, j) &&
                          magnitude(turn) < resolution * larger(records[i].size, records[j].size);
    const Real factor = is_noise || spectrum.is_fixed(i, j) ? 0 : Real(0.5) / spectrum.gap(i, j);
    change(i, j) = i == j && for_w ? Scalar(for_w[index * n + i]) : turn * (factor * scale);
  });
  __syncthreads();
  multiply_into(halfway, basis, change, order);
  __syncthreads();
  multiply_into({for_a + index * n * n, n}, halfway, Adjoint{basis}, order);
}
