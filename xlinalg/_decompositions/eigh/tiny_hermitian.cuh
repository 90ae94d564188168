// The Hermitian eigenproblem of order N <= 4, one thread a matrix.
//
// In:  row-major matrices, of which the `lower` or the upper triangle is read.
// Out: ascending values, vectors as columns, and statuses.
//
// Gives eigenvalues first..first + COUNT - 1, and with VECTORS their vectors. Memory traffic is the
// cost, so it passes through shared memory in whole lines. Shared memory: for each thread,
// (N * N) | 1 scalars and COUNT | 1 reals.
#include "_backends/gpu/core/invariants.cuh"
#include "_stages/jacobi/jacobi.cuh"
#include "_stages/hermitian/triangle.cuh"

// A block's records of Length entries, one a thread. The odd stride avoids bank conflicts.
template <class T, int Length, int Stride = Length | 1>
struct Records {
  T* staged;

  XL_INLINE T* own() const { return staged + threadIdx.x * Stride; }
  XL_INLINE void load(const T* source, int records) const {
    for_each_entry(records, [&](T& slot, int i) { slot = source[i]; });
  }
  XL_INLINE void store(T* target, int records) const {
    for_each_entry(records, [&](T& slot, int i) { target[i] = slot; });
  }

 private:
  template <class Copy>
  XL_INLINE void for_each_entry(int records, Copy copy) const {
#pragma unroll
    for (int k = 0; k < Length; ++k) {
      const unsigned i = k * THREADS + threadIdx.x;
      if (int(i) < records * Length) copy(staged[i + i / Length * (Stride - Length)], i);
    }
  }
};

XL_INLINE Status solve(Matrix<const Scalar> a, bool lower, int first, Real* values,
                       Scalar* vectors) {
  JacobiMatrix<Scalar, N> jacobi;
  Real peak = 0;
  bool finite = true;
#pragma unroll
  for (int k = 0; k < N * N; ++k) {
    const int i = k / N, j = k % N;
    if (i > j) continue;
    const Scalar entry = jacobi.above[i][j] = hermitian_entry(a, lower, i, j);
    finite &= is_finite(entry);
    peak = larger(peak, max_part(entry));
  }
  if (!finite) return kNotFinite;
  const int exponent = scaling_exponent(peak);
  PowerSums<Real> given, spectrum;
#pragma unroll
  for (int k = 0; k < N * N; ++k) {
    const int i = k / N, j = k % N;
    if (i <= j) jacobi.above[i][j] *= power_of_two<Real>(exponent);
    if (i == j) given.add(real(jacobi.above[i][i]));
    if (i < j) given.add_pair(jacobi.above[i][j]);
    if (i <= j) jacobi.above[i][j] *= kJacobiPeak;
    if (i == j) jacobi.diagonal[i] = real(jacobi.above[i][i]);
  }
  const bool converged = jacobi.diagonalize<VECTORS>();

#pragma unroll
  for (int j = 0; j < N; ++j) {
    const Real value = jacobi.diagonal[j];
    spectrum.add(value * (1 / kJacobiPeak));
    int place = -first;
#pragma unroll
    for (int i = 0; i < N; ++i)
      if (i != j) place += i < j ? jacobi.diagonal[i] <= value : jacobi.diagonal[i] < value;
    if (COUNT < N && (place < 0 || place >= COUNT)) continue;
    values[place] = value * (1 / kJacobiPeak) * power_of_two<Real>(-exponent);
#pragma unroll
    for (int i = 0; i < N * VECTORS; ++i) vectors[i * COUNT + place] = jacobi.vectors[i][j];
  }
  return hermitian_status(converged, N, given, spectrum);
}

XL_KERNEL(THREADS)
tiny_hermitian(const Scalar* a, long long batch, int lower, int first, Real* values,
               Scalar* vectors, Status* status) {
  constexpr int kStride = (N * N) | 1;
  const Records<Scalar, N * N> matrices{shared_memory<Scalar>()};
  // Each thread's vectors take the place of its matrix.
  const Records<Scalar, N * COUNT, kStride> staged_vectors{matrices.staged};
  const Records<Real, COUNT> staged_values{
      reinterpret_cast<Real*>(matrices.staged + THREADS * kStride)};
  const long long start = (long long)blockIdx.x * THREADS;
  const int records = int(smaller<long long>(THREADS, batch - start));

  matrices.load(a + start * N * N, records);
  __syncthreads();
  if (int(threadIdx.x) < records)
    status[start + threadIdx.x] =
        solve({matrices.own(), N}, lower, first, staged_values.own(), staged_vectors.own());
  __syncthreads();
  staged_values.store(values + start * COUNT, records);
  if (VECTORS) staged_vectors.store(vectors + start * N * COUNT, records);
}
