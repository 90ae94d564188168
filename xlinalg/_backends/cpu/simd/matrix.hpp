// A group of matrices, one in each lane.
#pragma once
#include <memory>

#include "_backends/cpu/simd/complex.hpp"

// Of rows and of columns, and so at least any `Kernel.largest_order` in Python.
constexpr int kLargestOrder = 128;

// A view with contiguous rows.
template <class T>
struct Matrix {
  T* entries;
  std::ptrdiff_t stride;

  XL_INLINE T& operator()(std::ptrdiff_t i, std::ptrdiff_t j) const { return row(i)[j]; }
  XL_INLINE T* row(std::ptrdiff_t i) const { return entries + i * stride; }

  // Each lane's own entry. Indices in lanes are whole numbers held as `Real`.
  XL_INLINE T at(Real i, Real j) const {
    T entry{};
    XL_EACH_LANE(lane) copy_lane(entry, (*this)(int(i[lane]), int(j[lane])), lane);
    return entry;
  }
};

template <class T>
struct OwnedMatrix : Matrix<T> {
  // With an odd stride, a column's entries do not compete for one set of the cache.
  OwnedMatrix(int rows, int columns) : storage(new T[rows * (columns | 1)]) {
    this->entries = storage.get();
    this->stride = columns | 1;
  }

 private:
  std::unique_ptr<T[]> storage;
};

template <class T>
XL_INLINE void set_identity(Matrix<T> a, int rows, int columns) {
  for (int i = 0; i < rows; ++i)
    for (int j = 0; j < columns; ++j) a(i, j) = splat(i == j);
}

// The sum of conj(x[k]) y[k], for k from `first` to before `end`.
template <class T>
XL_INLINE T inner_product(const T* x, const T* y, int first, int end) {
  T sum{};
  for (int k = first; k < end; ++k) sum = multiply_add(conj(x[k]), y[k], sum);
  return sum;
}

// Calls visit(i, the inner product of x and row i). Four sums at once hide each other's latency.
template <class T, class Visit>
XL_INLINE void for_inner_products(const T* x, Matrix<T> rows, int first_row, int end_row, int first,
                                  int end, Visit visit) {
  int i = first_row;
  for (; i + 4 <= end_row; i += 4) {
    T sums[4] = {};
    for (int k = first; k < end; ++k) XL_UNROLLED
      for (int r = 0; r < 4; ++r) sums[r] = multiply_add(conj(x[k]), rows(i + r, k), sums[r]);
    XL_UNROLLED for (int r = 0; r < 4; ++r)
      visit(i + r, sums[r]);
  }
  for (; i < end_row; ++i) visit(i, inner_product(x, rows.row(i), first, end));
}

template <class T>
XL_INLINE Real sum_of_squares(const T* x, int first, int end) {
  Real sum{};
  for (int k = first; k < end; ++k) sum += abs2(x[k]);
  return sum;
}

// y += factor x, over the same range.
template <class T>
XL_INLINE void add_multiple(T* y, T factor, const T* x, int first, int end) {
  for (int k = first; k < end; ++k) y[k] = multiply_add(factor, x[k], y[k]);
}

// The place that each of n values takes when they ascend. It is under n even beside NaN.
XL_INLINE void rank_values(const Real* values, int n, Mask* ranks) {
  for (int i = 0; i < n; ++i) ranks[i] = Mask{};
  for (int i = 1; i < n; ++i)
    for (int j = 0; j < i; ++j) {
      const Mask is_before = less(values[i], values[j]);
      ranks[j] += is_before & 1;
      ranks[i] += ~is_before & 1;
    }
}

struct Scaling {
  Real factor;
  Mask is_finite;
};

enum class Part { kWhole, kLowerTriangle };

// Brings each lane's largest entry near one, exactly. A lane that is not finite becomes zero.
template <Part kPart, class T>
XL_INLINE Scaling rescale(Matrix<T> a, int rows, int columns) {
  const auto for_each_entry = [&](auto visit) {
    for (int i = 0; i < rows; ++i)
      for (int j = 0; j < (kPart == Part::kWhole ? columns : i + 1); ++j) visit(a(i, j));
  };
  Real peak{};
  Mask finite = ~Mask{};
  for_each_entry([&](T x) { peak = larger(peak, max_part(x)), finite &= is_finite(x); });
  const Real factor = scale_to_one(peak);
  for_each_entry([&](T& x) { x = only(finite, x * factor); });
  return {factor, finite};
}
