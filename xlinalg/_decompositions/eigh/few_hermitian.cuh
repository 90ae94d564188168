// The Hermitian eigenproblem of order n <= 32 for a stack so short that latency is all that counts.
// One block solves a matrix, with at least a thread for each 2 x 2 tile.
//
// In:  row-major matrices, of which the `lower` or the upper triangle is read.
// Out: ascending values, vectors as columns, and statuses.
//
// Gives eigenvalues first..first + count - 1, and with VECTORS their vectors.
// Shared memory: with m the even order at or above n, 2 + VECTORS matrices of m (m + 1) scalars.
#include "_backends/gpu/core/invariants.cuh"
#include "_stages/hermitian/ordering.cuh"
#include "_stages/jacobi/parallel_jacobi.cuh"
#include "_stages/hermitian/triangle.cuh"

XL_KERNEL(THREADS)
few_hermitian(const Scalar* __restrict__ input, int n, int lower, int first, int count,
              Real* values, Scalar* vectors, Status* status) {
  const int pairs = (n + 1) / 2, order = 2 * pairs, size = order * (order + 1);
  Matrix<Scalar> a{shared_memory<Scalar>(), order + 1};
  const Matrix<Scalar> spare{a.data + size, order + 1}, v{a.data + 2 * size, order + 1};
  const Block<THREADS> block{spare.data};
  const long long matrix = blockIdx.x;

  Scalar entries[4];
  Real peak = 0;
  bool finite = true;
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const int i = (k * THREADS + block.rank) / order, j = (k * THREADS + block.rank) % order;
    entries[k] = i < n && j < n ? hermitian_entry<Scalar>({input + matrix * n * n, n}, lower, i, j)
                                : Scalar(0);
    finite &= is_finite(entries[k]);
    peak = larger(peak, max_part(entries[k]));
  }
  if (block.any(!finite)) {
    if (block.rank == 0) status[matrix] = kNotFinite;
    return;
  }
  const int exponent = scaling_exponent(block.max(peak));
  PowerSums<Real> given;
  bool is_graded = false;
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const int i = (k * THREADS + block.rank) / order, j = (k * THREADS + block.rank) % order;
    entries[k] *= power_of_two<Real>(exponent);
    given = {given.first + (i == j ? real(entries[k]) : 0), given.second + abs2(entries[k])};
    is_graded |= i == j && !is_zero(entries[k]) && abs1(entries[k]) < Real(0x1p-8);
    if (i < order) a(i, j) = entries[k] * kJacobiPeak;
    if (i < order && VECTORS) v(i, j) = Scalar(i == j);
  }
  given = given.summed(block);
  is_graded = block.any(is_graded);
  block.sync();

  // An odd order's extra row and column hold zeros, which no rotation touches.
  const bool converged = parallel_jacobi<VECTORS>(a, spare, v, pairs, is_graded);
  const Matrix<Real> diagonal{reinterpret_cast<Real*>(a.data), 0, (order + 2) * (1 + XL_COMPLEX)};
  if (block.rank < kLanes) {
    PowerSums<Real> spectrum;
    spectrum.add(block.rank < n ? diagonal(0, block.rank) * (1 / kJacobiPeak) : 0);
    const Status outcome = hermitian_status(converged, n, given, spectrum.summed(Warp()));
    if (block.rank == 0) status[matrix] = outcome;
  }

  const int j = block.rank % n, first_row = block.rank / n;
  const int place = ascending_place(diagonal, n, j) - first;
  if (place < 0 || place >= count || first_row >= THREADS / n) return;
  if (first_row == 0)
    values[matrix * count + place] =
        diagonal(0, j) * (1 / kJacobiPeak) * power_of_two<Real>(-exponent);
  if (VECTORS)
    for (int i = first_row; i < n; i += THREADS / n)
      vectors[(matrix * n + i) * count + place] = v(i, j);
}
