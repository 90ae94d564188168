// One square matrix whose rows lie across the lanes, for methods that consist of products.
#pragma once
#include <algorithm>

#include "_backends/cpu/simd/matrix.hpp"

template <class T>
class WideMatrix {
  // A product keeps eight registers of sums, which hides the latency of a multiplication.
  static constexpr int kTileRows = 4, kTileWidth = kIsComplex<T> ? 1 : 2;

 public:
  // The lanes and rows past the order hold zeros, which sums and products keep.
  explicit WideMatrix(int n)
      : n(n),
        width((n + kLanes - 1) / kLanes),
        entries(new T[(n + kTileRows - 1) / kTileRows * kTileRows * width]()) {}

  XL_INLINE int size() const { return n * width; }
  XL_INLINE T& operator[](int k) const { return entries[k]; }
  XL_INLINE T* row(int i) const { return &entries[i * width]; }

  XL_INLINE void add_identity() {
    for (int i = 0; i < n; ++i) {
      Real one{};
      XL_EACH_LANE(lane) one[lane] = lane;
      T& place = row(i)[i / kLanes];
      place = place + T(only(equal(one, double(i % kLanes)), splat(1)));
    }
  }

  // Not finite if an entry is not.
  XL_INLINE double squares() const {
    const Real sums = sum_of_squares(entries.get(), 0, size());
    double sum = 0;
    XL_EACH_LANE(lane) sum += sums[lane];
    return sum;
  }

  // NaN is not.
  XL_INLINE bool is_at_most(double limit) const {
    Mask fits = ~Mask{};
    for (int k = 0; k < size(); ++k)
      fits &= at_most(abs1(real(entries[k])), limit) & at_most(abs1(imag(entries[k])), limit);
    return !any(~fits);
  }

  // Neither factor may be this matrix.
  void set_product(const WideMatrix& a, const WideMatrix& b) {
    int j = 0;
    for (; j + kTileWidth <= width; j += kTileWidth) set_columns<kTileWidth>(a, b, j);
    if (kTileWidth > 1 && j < width) set_columns<1>(a, b, j);
  }

 private:
  int n, width;
  std::unique_ptr<T[]> entries;

  template <int kWidth>
  XL_INLINE void set_columns(const WideMatrix& a, const WideMatrix& b, int j) {
    for (int i = 0; i < n; i += kTileRows) {
      T sums[kTileRows][kWidth] = {};
      for (unsigned k = 0; k < unsigned(n); ++k) XL_UNROLLED
        for (int r = 0; r < kTileRows; ++r) {
          const T factor = spread_lane(a.row(i + r)[k / kLanes], k % kLanes);
          XL_UNROLLED for (int c = 0; c < kWidth; ++c)
            sums[r][c] = multiply_add(factor, b.row(k)[j + c], sums[r][c]);
        }
      XL_UNROLLED for (int r = 0; r < kTileRows; ++r) XL_UNROLLED
        for (int c = 0; c < kWidth; ++c) row(i + r)[j + c] = sums[r][c];
    }
  }

  static XL_INLINE Real spread_lane(const Real& x, int lane) { return splat(x[lane]); }
  static XL_INLINE Complex spread_lane(const Complex& x, int lane) {
    return {splat(x.re[lane]), splat(x.im[lane])};
  }
};
