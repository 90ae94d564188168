// Cuts very tall matrices into slabs of rows, which then pass for a stack, and joins their vectors.
//
// Let B be A, or A^T if A is wide. A slab is `height` of its rows, row-major, with zeros beyond the
// last. `survey_slabs` finds the slabs' `peaks`. `cut_slabs` fills them with 2^exponent B, or with
// zeros unless it is finite. `join_slabs` copies their vectors to the `result`, unless that is
// null, and corrects the values and the status of the scaled matrix.
//
// Who: a block for each slab.
#include "_backends/gpu/core/status.cuh"
#include "_backends/gpu/core/team.cuh"

#define SLAB_PARAMETERS long long m, long long n, int count, int height, Real *peaks

struct Slab {
  const long long m, n;
  const int count, height;
  const long long matrix = blockIdx.x / count, top = 1LL * (blockIdx.x % count) * height;
  const int k = smaller(m, n);
  const Block<THREADS> team{shared_memory<char>()};

  // Calls visit(place among the slabs, place among the matrices or -1), in the latter's order.
  template <class Visit>
  XL_INLINE void for_each(Visit visit) const {
    const long long first = 1LL * blockIdx.x * height * k;
    XL_SHARE_OUT_UNROLLED(4, i, team, 0, height * k) {
      const int row = m < n ? i % height : i / k, column = m < n ? i / height : i % k;
      const long long place = m < n ? column * n + top + row : top * k + i;
      visit(first + row * k + column, top + row < larger(m, n) ? matrix * m * n + place : -1);
    }
  }

  XL_INLINE Real peak_of_matrix(const Real* peaks) const {
    Real peak = 0;
    XL_SHARE_OUT_UNROLLED(4, i, team, 0, count) peak = larger(peak, peaks[matrix * count + i]);
    return team.max(peak);
  }
};

XL_KERNEL(THREADS)
survey_slabs(SLAB_PARAMETERS, const Scalar* a) {
  const Slab slab{m, n, count, height};
  Real peak = 0;
  slab.for_each([&](long long, long long place) {
    const Scalar entry = place < 0 ? Scalar(0) : a[place];
    peak = larger(peak, is_finite(entry) ? max_part(entry) : infinity<Real>());
  });
  peak = slab.team.max(peak);
  if (threadIdx.x == 0) peaks[blockIdx.x] = peak;
}

XL_KERNEL(THREADS)
cut_slabs(SLAB_PARAMETERS, const Scalar* __restrict__ a, Scalar* __restrict__ slabs) {
  const Slab slab{m, n, count, height};
  const Real peak = slab.peak_of_matrix(peaks), scale = power_of_two<Real>(scaling_exponent(peak));
  slab.for_each([&](long long own, long long place) {
    slabs[own] = place < 0 || !is_finite(peak) ? Scalar(0) : a[place] * scale;
  });
}

XL_KERNEL(THREADS)
join_slabs(SLAB_PARAMETERS, const Scalar* __restrict__ slabs, Scalar* __restrict__ result,
           Real* values, Status* status) {
  const Slab slab{m, n, count, height};
  if (result)
    slab.for_each([&](long long own, long long place) {
      if (place >= 0) result[place] = slabs[own];
    });
  if (slab.top > 0) return;
  const Real peak = slab.peak_of_matrix(peaks);
  XL_SHARE_OUT(j, slab.team, 0, slab.k)
    values[slab.matrix * slab.k + j] *= power_of_two<Real>(-scaling_exponent(peak));
  if (threadIdx.x == 0 && !is_finite(peak)) status[slab.matrix] = kNotFinite;
}
