// Goes around a vendor's Hermitian solver: measure, load, (solve), sort, store, sketch, check.
//
// In:  the caller's row-major matrices, and then what the solver made of them.
// Out: the wanted values, ascending, their vectors, and statuses.
// Who: a warp for each line (vendor_lines.cuh).
//
// The solver sees a finite, column-major matrix whose largest entry is near one, and leaves its
// vectors there. A matrix whose vectors are not orthonormal gets the status kNotConverged.
#include "_stages/hermitian/triangle.cuh"
#include "_backends/gpu/vendor/probe.cuh"

XL_KERNEL(THREADS)
measure(XL_ATTEMPT, const Scalar* a, int lower, Peak* peaks) {
  for_each_line(chosen, count, n, [&](Line line) {
    const Matrix<const Scalar> matrix = row_major(a, line.matrix, n);
    const int i = line.index, first = lower ? 0 : i;
    peaks[line.slot].include(lower ? i + 1 : n - i,
                             [&](int j) { return hermitian_entry(matrix, lower, i, first + j); });
  });
}

// cuSOLVER's reflectors are not unitary where a column's squares underflow, and noise keeps them
// from it. With seed 0 each entry moves by up to eps^2 times the largest, which only lifts zeros
// and tiny entries. With any other it moves by eps times that, which gives full numerical rank.
XL_KERNEL(THREADS)
load(XL_ATTEMPT, const Scalar* a, int lower, const Peak* peaks, int seed, Scalar* work) {
  const Real amplitude = seed ? Limits<Real>::eps : abs2(Limits<Real>::eps);
  for_each_line(chosen, count, n, [&](Line line) {
    const int j = line.index;
    XL_SHARE_OUT(i, Warp(), 0, n) {
      const Scalar entry =
          peaks[line.slot].scale(hermitian_entry(row_major(a, line.matrix, n), lower, i, j));
      const Real noise = amplitude * random_real(seed, larger(i, j) * n + smaller(i, j));
      column_major(work, line.slot, n)(i, j) = entry + noise;
    }
  });
}

// cuSOLVER can leave a cluster of values out of order. Out: order[k], the k-th smallest's index.
// In: `order` all zero, since NaN leaves gaps in it.
XL_KERNEL(THREADS)
sort(XL_ATTEMPT, const Real* scaled_values, int* order) {
  for_each_line(chosen, count, n, [&](Line line) {
    const Warp warp;
    const Real* const w = scaled_values + line.slot * n;
    const int k = line.index;
    int before = 0;
    XL_SHARE_OUT(i, warp, 0, n) before += w[i] < w[k] || (w[i] == w[k] && i < k);
    before = warp.sum(before);
    if (warp.rank == 0) order[line.slot * n + before] = k;
  });
}

// Writes the `wanted` pairs from `first` on. `vectors` may be null.
XL_KERNEL(THREADS)
store(XL_ATTEMPT, const Scalar* work, const Real* scaled_values, const int* order, const int* info,
      const Peak* peaks, int first, int wanted, Real* values, Scalar* vectors, Status* status) {
  for_each_line(chosen, count, n, [&](Line line) {
    const Warp warp;
    const Peak peak = peaks[line.slot];
    const int i = line.index;
    const int* const sources = order + line.slot * n + first;
    if (vectors)
      XL_SHARE_OUT(k, warp, 0, wanted)
        vectors[(line.matrix * n + i) * wanted + k] =
            column_major(work, line.slot, n)(i, sources[k]);
    if (i > 0) return;
    const Real* const w = scaled_values + line.slot * n;
    XL_SHARE_OUT(k, warp, 0, wanted)
      values[line.matrix * wanted + k] = times_power_of_two(w[sources[k]], peak.exponent());
    bool finite = true;
    XL_SHARE_OUT(k, warp, 0, n) finite &= is_finite(w[k]);
    const bool failed = warp.any(!finite) || info[line.slot];
    if (warp.rank == 0) status[line.matrix] = peak.outcome(failed);
  });
}

XL_KERNEL(THREADS)
sketch(XL_ATTEMPT, const Scalar* work, Scalar* sketches) {
  for_each_line(chosen, count, n, [&](Line line) {
    const Matrix<const Scalar> v = column_major(work, line.slot, n);
    sketch_column(
        n, [&](int i) { return conj(v(line.index, i)); },
        sketches + (line.slot * n + line.index) * PROBES);
  });
}

XL_KERNEL(THREADS)
check(XL_ATTEMPT, const Scalar* work, const Scalar* sketches, const Peak* peaks, Status* status) {
  // A little under what is promised, for this check's own rounding.
  const Real limit = Real(n <= 32 ? 18 : 3.7) * n * Limits<Real>::eps;
  for_each_line(chosen, count, n, [&](Line line) {
    if (!peaks[line.slot].is_finite()) return;
    const Matrix<const Scalar> v = column_major(work, line.slot, n);
    const bool orthonormal = column_is_within<Scalar>(
        limit, n, sketches + line.slot * n * PROBES, [&](int i, int k) { return conj(v(k, i)); },
        [&](int i) { return v(i, line.index); }, [&](int i) { return Scalar(i == line.index); });
    if (!orthonormal && Warp().rank == 0) status[line.matrix] = kNotConverged;
  });
}
