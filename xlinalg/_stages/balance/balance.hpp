// Balancing in lanes, as in LAPACK's xGEBAL: a permutation that isolates eigenvalues, then a
// diagonal similarity by powers of two that evens out the norms of rows and columns.
//
// In:  a, scaled to a norm near one.
// Out: the balanced matrix, and the way from its eigenvectors to those of a.
#pragma once
#include <utility>

#include "_backends/cpu/simd/matrix.hpp"

template <class T>
class Balancing {
 public:
  explicit Balancing(int n) : n(n) {}

  // Copies a to h, permuted so that it is upper triangular outside each lane's span.
  XL_INLINE void isolate(Matrix<T> a, Matrix<T> h) {
    Mask has_zeros{};
    for (int i = 0; i < n; ++i) {
      scales[i] = splat(1);
      XL_EACH_LANE(lane) origin[lane][i] = i;
      for (int j = 0; j < n; ++j) h(i, j) = a(i, j), has_zeros |= equal(max_part(a(i, j)), 0);
    }
    first = splat(0), last = splat(n - 1), is_permuted = false;
    if (any(has_zeros)) isolate_each_lane(a, h);
  }

  // Zeroes what joins the isolated eigenvalues to the rest, on which no eigenvalue depends.
  // Balancing can make those entries huge, and beside them the span would pass for rounding error.
  XL_INLINE void drop_isolated_couplings(Matrix<T> h) const {
    if (!is_permuted) return;
    for (int i = 0; i < n; ++i)
      for (int j = i + 1; j < n; ++j) h(i, j) = only(spans(i) & spans(j), h(i, j));
  }

  // Replaces h by D^-1 h D, where D = diag(scales) is one outside the span.
  XL_INLINE void equalize_norms(Matrix<T> h) {
    constexpr int kMostPasses = 200;
    Mask in_span[kLargestOrder];
    for (int i = 0; i < n; ++i) in_span[i] = spans(i);
    bool changed = true;
    for (int pass = 0; changed && pass < kMostPasses; ++pass) {
      changed = false;
      for (int k = 0; k < n; ++k) {
        Real column{}, row{};
        for (int i = 0; i < n; ++i)
          column += only(in_span[i], abs1(h(i, k))), row += only(in_span[i], abs1(h(k, i)));
        const Real step = step_between(column, row, scales[k]);
        const Mask gains = in_span[k] & greater(smaller(column, row), 0) &
                           less(column * step + row * inverse_power(step), 0.95 * (column + row));
        if (!any(gains)) continue;
        changed = true;
        const Real up = select(gains, step, splat(1)), down = inverse_power(up);
        scales[k] *= up;
        for (int i = 0; i < n; ++i)
          if (i != k) h(i, k) = h(i, k) * up, h(k, i) = h(k, i) * down;
      }
    }
  }

  XL_INLINE void restore(Complex* x, bool is_left) const {
    for (int i = 0; i < n; ++i) x[i] = x[i] * (is_left ? inverse_power(scales[i]) : scales[i]);
    if (!is_permuted) return;
    Complex permuted[kLargestOrder];
    for (int i = 0; i < n; ++i) permuted[i] = x[i];
    XL_EACH_LANE(lane)
      for (int i = 0; i < n; ++i) copy_lane(x[origin[lane][i]], permuted[i], lane);
  }

 private:
  const int n;
  int origin[kLanes][kLargestOrder];  // the index that each row and column had in a
  Real scales[kLargestOrder];
  bool is_permuted;  // in any lane
  Real first, last;  // each lane's span, both included

  XL_INLINE Mask spans(double i) const { return at_most(first, i) & ~less(last, i); }

  // A power of two near sqrt(row / column), from the exponents, that keeps the scale in range.
  static XL_INLINE Real step_between(Real column, Real row, Real scale) {
    const Mask bits = (Mask(row) >> 1) - (Mask(column) >> 1) + Mask(splat(1.5));
    const Real room = inverse_power(scale);
    return smaller(larger(Real(bits & kExponentBits), room * kTiny), room * (1 / kTiny));
  }

  void isolate_each_lane(Matrix<T> a, Matrix<T> h) {
    const auto joins = [a](int i, int j) {
      return greater(max_part(a(i, j)), 0) & std::uint64_t(i != j);
    };
    // How many other indices of the span each row and column is joined to.
    Mask rows[kLargestOrder], columns[kLargestOrder];
    for (int i = 0; i < n; ++i) rows[i] = columns[i] = Mask{};
    for (int i = 0; i < n; ++i)
      for (int j = 0; j < n; ++j) rows[i] += joins(i, j), columns[j] += joins(i, j);
    XL_EACH_LANE(lane) {
      int* const order = origin[lane];
      int low = 0, high = n - 1;
      const auto move_isolated = [&](const Mask* lines, int to) {
        for (int i = high; i >= low; --i)
          if (const int gone = order[i]; lines[gone][lane] == 0) {
            for (int k = 0; k < n; ++k)
              rows[k][lane] -= joins(k, gone)[lane], columns[k][lane] -= joins(gone, k)[lane];
            std::swap(order[i], order[to]);
            return true;
          }
        return false;
      };
      while (low < high && move_isolated(rows, high)) --high;
      while (low < high && move_isolated(columns, low)) ++low;
      if (high - low == n - 1) continue;
      first[lane] = low, last[lane] = high, is_permuted = true;
      for (int i = 0; i < n; ++i)
        for (int j = 0; j < n; ++j) copy_lane(h(i, j), a(order[i], order[j]), lane);
    }
  }
};
