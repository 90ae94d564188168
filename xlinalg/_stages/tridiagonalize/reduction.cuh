// What the reducers have in common: where a matrix comes from, and where its results go.
//
// A reduction is a chain of launches, each of which takes the leading block from `order` down to
// a smaller one (elimination.cuh). The first reads the caller's row-major matrix and scales it by
// 2^exponent, which brings its largest entry to [1, 2); it replaces one that is not finite by
// zeros. Each leaves what remains in the upper triangle of the column-major `matrices`.
#pragma once
#include "_backends/gpu/core/pack.cuh"
#include "_backends/gpu/core/status.cuh"
#include "_stages/tridiagonalize/elimination.cuh"

// Every reducer's first parameters. `tau` is null where the reflectors are not wanted.
#define REDUCTION_PARAMETERS                                                                      \
  const Scalar *input, int lower, int n, Scalar *matrices, int ld, Real *d, Real *e, Scalar *tau, \
      int *exponents, Status *status, int order
#define REDUCTION_ARGUMENTS input, lower, n, matrices, ld, d, e, tau, exponents, status, order

// An entry's part in the search for the largest: infinite unless it is finite.
XL_INLINE Real peak_of(Scalar entry) {
  return is_finite(entry) ? max_part(entry) : infinity<Real>();
}

class Reduction {
 public:
  const bool is_first;

  XL_INLINE Reduction(long long matrix, REDUCTION_PARAMETERS)
      : is_first(order == n),
        a_(matrices + matrix * n * ld),
        ld_(ld),
        source_(is_first ? input + matrix * n * n : a_),
        row_stride_(is_first && !lower ? n : 1),
        column_stride_(!is_first ? ld
                       : lower   ? n
                                 : 1),
        conjugated_(is_first && lower),
        d_(d + matrix * n),
        e_(e + matrix * n),
        tau_(tau ? tau + matrix * n : nullptr),
        exponent_(exponents + matrix),
        status_(status + matrix) {}

  // An entry of either triangle, not yet scaled.
  XL_INLINE Scalar source(int i, int j) const {
    const Scalar entry =
        source_[1LL * smaller(i, j) * row_stride_ + 1LL * larger(i, j) * column_stride_];
    return i == j ? Scalar(real(entry)) : (i > j) != conjugated_ ? conj(entry) : entry;
  }

  // The same for i < j in a block that fits the chip, in fewer instructions.
  XL_INLINE Scalar source_above_diagonal(int i, int j) const {
    const Scalar entry = source_[i * row_stride_ + j * column_stride_];
    return conjugated_ ? conj(entry) : entry;
  }

  // Chooses the scale in the first launch, and sets the matrix's status.
  XL_INLINE void adopt_peak(Real peak, bool reports) {
    const bool finite = is_finite(peak);
    const int exponent = finite ? scaling_exponent(peak) : 0;
    scale_ = finite ? power_of_two<Real>(exponent) : 0;
    if (!reports) return;
    *exponent_ = exponent;
    *status_ = finite ? kSolved : kNotFinite;
  }
  // The same from what survey_hermitian.cuh found. Whole warps call.
  XL_INLINE void adopt_survey(const Real* peaks, int count, bool reports) {
    if (!is_first) return;
    const Warp32 warp;
    Real peak = 0;
    XL_SHARE_OUT_UNROLLED(4, i, warp, 0, count) peak = larger(peak, peaks[i]);
    adopt_peak(warp.max(peak), reports);
  }
  XL_INLINE Scalar scaled(Scalar entry) const { return scale_ == 0 ? Scalar(0) : entry * scale_; }

  XL_INLINE void record_diagonal(int i, Scalar entry) const { d_[i] = real(entry); }
  // What step k found for row i.
  XL_INLINE void record(int k, int i, const Elimination<Scalar>& step,
                        const EliminatedRow<Scalar>& row) const {
    if (tau_) leave(i, k, row.v);
    if (i != k - 1) return;
    record_diagonal(i, row.column);
    e_[i] = step.beta;
    if (tau_) tau_[k] = step.tau;
  }
  XL_INLINE void leave(int i, int j, Scalar entry) const { a_[1LL * j * ld_ + i] = entry; }

 private:
  Scalar* const a_;
  const int ld_;
  const Scalar* const source_;
  const int row_stride_, column_stride_;
  const bool conjugated_;
  Real *const d_, *const e_;
  Scalar* const tau_;
  int* const exponent_;
  Status* const status_;
  Real scale_ = 1;
};
