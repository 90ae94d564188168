// The SVD of an M x N matrix in one thread's registers. Let B be A, or A^T if A is wide:
//
//   B J = X      by Hestenes' rotations, until the columns of X are orthogonal
//   X = Q S      by reflectors, longest column first, so that Q is orthonormal at any rank
//
// In:  row-major matrices.
// Out: descending values, statuses, and unless LONG_VECTORS is zero, row-major U and Vh. The longer
//      side gets that many vectors.
// Who: a thread for each matrix.
// Scratch: kSlot scalars of shared memory for each thread, through which whole lines pass.
#include "_backends/gpu/core/householder.cuh"
#include "_backends/gpu/core/status.cuh"
#include "_stages/jacobi/jacobi_rotation.cuh"

constexpr int kColumns = smaller(M, N), kRows = larger(M, N);
constexpr int kSlot = kRows * larger(kColumns, LONG_VECTORS) | 1;
// With the largest entry near 2^20, the fourth power of any length that counts is a normal number.
constexpr int kTargetExponent = 20;

#define XL_EACH(i, first, end) _Pragma("unroll") for (int i = (first); i < (end); ++i)

// Calls copy(place in the slots, place in memory) for the block's records of Length entries.
template <class T, int Length, class Copy>
XL_INLINE void for_each_staged(int records, Copy copy) {
  constexpr int kStride = kSlot * sizeof(Scalar) / sizeof(T);
  XL_EACH(turn, 0, Length) {
    const unsigned i = turn * THREADS + threadIdx.x;
    if (int(i) < records * Length) copy(shared_memory<T>()[i / Length * kStride + i % Length], i);
  }
}

// `fill` writes this thread's record to its slot.
template <int Length, class T, class Fill>
XL_INLINE void write_records(T* all, int records, Fill fill) {
  __syncthreads();
  fill(reinterpret_cast<T*>(shared_memory<Scalar>() + threadIdx.x * kSlot));
  __syncthreads();
  all += 1LL * blockIdx.x * THREADS * Length;
  for_each_staged<T, Length>(records, [&](T& staged, int i) { all[i] = staged; });
}

struct TinySvd {
  Scalar x[kColumns][kRows], rotations[kColumns][kColumns], taus[kColumns];
  Real squares[kColumns], diagonal[kColumns], total = 0;
  int exponent;

  XL_INLINE Status solve(const Scalar* a) {
    const bool finite = load(a), converged = rotate();
    sort();
    reflect();
    Real found = 0;
    XL_EACH(j, 0, kColumns) found += abs2(diagonal[j]);
    // The diagonal lacks some of the squares unless the columns were orthogonal.
    const bool agrees = abs1(found - total) <= 64 * Limits<Real>::eps * kRows * total;
    return !finite ? kNotFinite : !converged ? kNotConverged : agrees ? kSolved : kInconsistent;
  }

  XL_INLINE void write_values(Real* values) const {
    // Rounding may have left equal values out of order.
    Real value = infinity<Real>();
    XL_EACH(j, 0, kColumns) {
      value = smaller(value, abs1(diagonal[j]));
      values[j] = times_power_of_two(value, -exponent);
    }
  }

  XL_INLINE void write_long_vectors(Scalar* vectors) const {
    XL_EACH(c, 0, LONG_VECTORS) {
      Scalar column[kRows];
      XL_EACH(i, 0, kRows) column[i] = Real(i == c);
      if (c < kColumns) column[c] = Real(diagonal[c % kColumns] < 0 ? -1 : 1);
#pragma unroll
      for (int j = smaller(c, kColumns - 1); j >= 0; --j) apply(j, taus[j], column);
      XL_EACH(i, 0, kRows) vectors[M < N ? c * kRows + i : i * LONG_VECTORS + c] = column[i];
    }
  }

  XL_INLINE void write_short_vectors(Scalar* vectors) const {
    XL_EACH(c, 0, kColumns)
    XL_EACH(i, 0, kColumns)
    vectors[M < N ? i * kColumns + c : c * kColumns + i] = conj(rotations[c][i]);
  }

 private:
  // Returns whether the matrix is finite, and loads zeros if not.
  XL_INLINE bool load(const Scalar* a) {
    Real peak = 0;
    bool finite = true;
    XL_EACH(j, 0, kColumns)
    XL_EACH(i, 0, kRows) {
      x[j][i] = a[M < N ? j * N + i : i * N + j];
      finite &= is_finite(x[j][i]), peak = larger(peak, max_part(x[j][i]));
    }
    exponent = kTargetExponent - exponent_of(peak);
    const Real first = power_of_two<Real>(exponent / 2);
    const Real second = power_of_two<Real>(exponent - exponent / 2);
    XL_EACH(j, 0, kColumns) {
      XL_EACH(i, 0, kRows) x[j][i] = finite ? x[j][i] * first * second : Scalar(0);
      XL_EACH(i, 0, kColumns) rotations[j][i] = Real(i == j);
      total += squares[j] = squares_from(j, 0);
    }
    return finite;
  }

  XL_INLINE Real squares_from(int j, int first) const {
    Real sum = 0;
    XL_EACH(i, first, kRows) sum += abs2(x[j][i]);
    return sum;
  }

  // Returns whether the iteration converged.
  XL_INLINE bool rotate() {
    constexpr int kMostSweeps = 40;
    const Real negligible = abs2(Limits<Real>::eps / 128) * total;
#pragma unroll 1
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      bool coupled = false;
      XL_EACH(p, 0, kColumns)
      XL_EACH(q, p + 1, kColumns) coupled |= rotate_pair(p, q, negligible);
      if (!coupled) return true;
    }
    return false;
  }

  // Returns whether their cosine was above what rounding can leave.
  XL_INLINE bool rotate_pair(int p, int q, Real negligible) {
    Scalar overlap = Real(0);
    XL_EACH(i, 0, kRows) overlap = multiply_add(conj(x[p][i]), x[q][i], overlap);
    const Real noise = (Limits<Real>::eps * squares[p]) * (Limits<Real>::eps * squares[q]);
    const Real coupling = abs2(overlap);
    if (!(smaller(squares[p], squares[q]) > negligible && coupling > noise)) return false;
    Rotation<Scalar> turn = JacobiRotation<Scalar>(squares[p], squares[q], overlap).for_columns();
    // Most angles are small. Their cosines must round to one, or the columns' lengths would drift.
    turn.c = multiply_add(-abs2(turn.s), reciprocal(1 + turn.c), Real(1));
    XL_EACH(i, 0, kRows) turn.apply(x[p][i], x[q][i]);
    XL_EACH(i, 0, LONG_VECTORS ? kColumns : 0) turn.apply(rotations[p][i], rotations[q][i]);
    squares[p] = squares_from(p, 0), squares[q] = squares_from(q, 0);
    return coupling > 16 * noise;
  }

  XL_INLINE void sort() {
    XL_EACH(p, 0, kColumns)
    XL_EACH(q, p + 1, kColumns) {
      if (!(squares[p] < squares[q])) continue;
      exchange(squares[p], squares[q]);
      XL_EACH(i, 0, kRows) exchange(x[p][i], x[q][i]);
      XL_EACH(i, 0, kColumns) exchange(rotations[p][i], rotations[q][i]);
    }
  }

  // Leaves reflector j's tail in column j.
  XL_INLINE void reflect() {
    XL_EACH(j, 0, kColumns) {
      const Reflector<Scalar> reflector = make_reflector(x[j][j], squares_from(j, j + 1));
      taus[j] = reflector.tau, diagonal[j] = reflector.beta;
      XL_EACH(i, j + 1, kRows) x[j][i] *= reflector.tail_scale;
      XL_EACH(c, j + 1, kColumns) apply(j, conj(taus[j]), x[c]);
    }
  }

  XL_INLINE void apply(int j, Scalar tau, Scalar (&column)[kRows]) const {
    Scalar overlap = column[j];
    XL_EACH(i, j + 1, kRows) overlap = multiply_add(conj(x[j][i]), column[i], overlap);
    const Scalar weight = -tau * overlap;
    column[j] += weight;
    XL_EACH(i, j + 1, kRows) column[i] = multiply_add(weight, x[j][i], column[i]);
  }
};

XL_KERNEL(THREADS)
tiny_svd(const Scalar* a, long long batch, Scalar* u, Real* values, Scalar* vh, Status* status) {
  const long long first = 1LL * blockIdx.x * THREADS;
  const int records = int(smaller<long long>(THREADS, batch - first));
  a += first * M * N;
  for_each_staged<Scalar, M * N>(records, [&](Scalar& staged, int i) { staged = a[i]; });
  __syncthreads();
  // Spare threads repeat the last matrix.
  TinySvd svd;
  const Status outcome =
      svd.solve(shared_memory<Scalar>() + smaller<int>(threadIdx.x, records - 1) * kSlot);
  if (int(threadIdx.x) < records) status[first + threadIdx.x] = outcome;
  write_records<kColumns>(values, records, [&](Real* slot) { svd.write_values(slot); });
  if constexpr (LONG_VECTORS > 0) {
    write_records<kRows * larger(LONG_VECTORS, 1)>(
        M < N ? vh : u, records, [&](Scalar* slot) { svd.write_long_vectors(slot); });
    write_records<kColumns * kColumns>(M < N ? u : vh, records,
                                       [&](Scalar* slot) { svd.write_short_vectors(slot); });
  }
}
