// The scalar parts of an implicit QR sweep: shifts, the deflation test and a bulge's reflector.
//
// A real bulge carries two shifts and spans three rows; a complex one carries one and spans two.
// Any thread may call these on its own. The matrix must be scaled to a norm near one.
#pragma once
#include "_backends/gpu/core/givens.cuh"
#include "_backends/gpu/core/householder.cuh"
#include "_backends/gpu/core/scaling.cuh"

// Subdiagonal entries under this are dropped whatever their neighbours are.
template <class R>
constexpr R kNegligible = 16 * kSafeSquare<R>;

// Whether h(k, k - 1) may be set to zero, by the test of Ahues and Tisseur (LAPACK Working Note
// 122), which keeps the small eigenvalues of graded matrices. Only rows first..last are read.
template <class T>
XL_INLINE bool is_negligible(Matrix<T> h, int k, int first, int last) {
  using R = RealOf<T>;
  const R below = abs1(h(k, k - 1));
  if (below <= kNegligible<R>) return true;
  R nearby = abs1(h(k - 1, k - 1)) + abs1(h(k, k));
  if (nearby == 0) {
    if (k - 2 >= first) nearby += abs1(h(k - 1, k - 2));
    if (k + 1 <= last) nearby += abs1(h(k + 1, k));
  }
  if (below > Limits<R>::eps * nearby) return false;
  const R above = abs1(h(k - 1, k)), corner = abs1(h(k, k)), gap = abs1(h(k - 1, k - 1) - h(k, k));
  const R scale = reciprocal(larger(below, above) + larger(corner, gap));
  const R coupling = smaller(below, above) * (larger(below, above) * scale);
  const R separation = smaller(corner, gap) * (larger(corner, gap) * scale);
  return coupling <= larger(kNegligible<R>, Limits<R>::eps * separation);
}

// The eigenvalues of a 2 x 2 block. For a real block they are either a conjugate pair, positive
// imaginary part first, or real. Unless they are such a pair, `second` is the nearer to block(1, 1)
// and (offset, block(1, 0)) is an eigenvector for `first`.
template <class T>
struct BlockEigenvalues {
  Complex<RealOf<T>> first, second;
  T offset;
};

template <class T>
XL_INLINE BlockEigenvalues<T> block_eigenvalues(T a, T b, T c, T d) {
  using R = RealOf<T>;
  T half_gap = R(0.5) * (a - d);
  const int exponent = scaling_exponent(max_part(half_gap) + max_part(b) + max_part(c));
  const R up = power_of_two<R>(exponent), down = power_of_two<R>(-exponent);
  half_gap *= up;
  const T product = (b * up) * (c * up);
  const T discriminant = multiply_add(half_gap, half_gap, product);
  if constexpr (!kIsComplex<T>) {
    if (discriminant < 0) {
      const Complex<R> pair(R(0.5) * (a + d), quick_root(-discriminant) * down);
      return {pair, conj(pair), T(0)};
    }
  }
  const T root = quick_root(discriminant);
  const T offset = real(conj(half_gap) * root) < 0 ? half_gap - root : half_gap + root;
  const R squares = abs2(offset);
  const T second =
      squares < Limits<R>::tiny ? d : d - product * (conj(offset) * reciprocal(squares)) * down;
  return {d + offset * down, second, offset * down};
}

// A bulge's shifts. A complex bulge uses only the first.
template <class R>
struct Shifts {
  Complex<R> first, second;
};

// Wilkinson's shift, or Francis's pair, from the block that ends at row `last`.
template <class T>
XL_INLINE Shifts<RealOf<T>> trailing_shifts(Matrix<T> h, int last) {
  const Matrix<T> block = h.from(last - 1, last - 1);
  const auto values = block_eigenvalues(block(0, 0), block(0, 1), block(1, 0), block(1, 1));
  if (!kIsComplex<T> && values.first.im != 0) return {values.first, values.second};
  return {values.second, values.second};
}

// The shift for the `attempt`th try, from zero, to break a cycle that the usual shifts are caught
// in. A real bulge also takes its conjugate. The block first..last is too large to solve directly.
//
// In a cycle the usual shift is equally far from two eigenvalues. LAPACK's remedy, a shift far off
// to one side, cannot tell them apart if they are close, as those of weakly coupled oscillators
// are. So two tries in three move the usual shift by only as much as that coupling may split a
// pair.
template <class T>
XL_INLINE Complex<RealOf<T>> exceptional_shift(Matrix<T> h, int first, int last, int attempt) {
  using R = RealOf<T>;
  const int joint = larger(first + 1, last - 1);
  const R below = abs1(h(joint, joint - 1));
  Complex<R> centre = trailing_shifts(h, last).first;
  R distance = below;
  if (attempt % 3 == 0) {
    const int row = larger(first, joint - 2);
    const R above = abs1(h(row, joint)) + abs1(h(row, last)) + abs1(h(joint - 1, joint)) +
                    abs1(h(joint - 1, last));
    distance = R(0.5) * quick_root(below) * quick_root(larger(above, below));
  } else if (attempt % 3 == 1) {
    const bool at_top = attempt % 6 == 4;
    const int k = at_top ? first + 1 : joint;
    centre = at_top ? h(first, first) : h(last, last);
    distance = abs1(h(k, k - 1)) + abs1(h(smaller(k + 1, last), smaller(k, last - 1)));
  }
  // Four directions and three distances make twelve different tries.
  const R along = attempt & 1 ? R(0.75) : R(-0.47), across = attempt & 2 ? R(-0.88) : R(0.66);
  return centre + Complex<R>(along, across) * distance;
}

// The entries of one row or column that a bulge spans. `z` is unused in a complex bulge, and zero
// where a real one leaves the matrix, which is when `three` is false.
template <class T>
struct BulgeColumn {
  T x, y, z;

  XL_INLINE static BulgeColumn load(const T* line, int stride, bool three, bool wanted = true) {
    return {wanted ? line[0] : T(0), wanted ? line[stride] : T(0),
            wanted & three ? line[2 * stride] : T(0)};
  }
  XL_INLINE void store(T* line, int stride, bool three, bool wanted = true) const {
    const T first = settled(x), second = settled(y), third = kIsComplex<T> ? z : settled(z);
    if (wanted) line[0] = first, line[stride] = second;
    if (wanted & three) line[2 * stride] = third;
  }
};

// A multiple of the first column of the shifts' polynomial in the Hessenberg block at h(0, 0).
template <class T>
XL_INLINE BulgeColumn<T> first_bulge_column(Matrix<T> h, Shifts<RealOf<T>> shifts) {
  if constexpr (kIsComplex<T>) {
    return {h(0, 0) - shifts.first, h(1, 0), T(0)};
  } else {
    const T first_gap = h(0, 0) - shifts.first.re, second_gap = h(0, 0) - shifts.second.re;
    const T scale = power_of_two<T>(
        scaling_exponent(abs1(second_gap) + abs1(shifts.second.im) + abs1(h(1, 0))));
    const T below = h(1, 0) * scale;
    return {below * h(0, 1) + first_gap * (second_gap * scale) -
                shifts.first.im * (shifts.second.im * scale),
            below * (first_gap + (h(1, 1) - shifts.second.re)), below * h(2, 1)};
  }
}

// The reflector with vector (1, v1, v2) that takes a bulge column to (beta, 0, 0).
template <class T>
struct BulgeReflector {
  T tau, v1, v2;
  RealOf<T> beta;

  BulgeReflector() = default;
  // A tail whose squares vanish must still be chased, since it carries the shifts.
  XL_INLINE explicit BulgeReflector(BulgeColumn<T> column) {
    using R = RealOf<T>;
    if (fit(column)) return;
    if (fit({column.x * kLift<R>, column.y * kLift<R>, column.z * kLift<R>})) {
      beta *= 1 / kLift<R>;
    } else {
      tau = v1 = v2 = T(0);
      beta = 0;
    }
  }

  // Part of a column times the reflector's adjoint, or part of a row times the reflector.
  template <bool kColumn>
  XL_INLINE BulgeColumn<T> applied(BulgeColumn<T> line) const {
    T product = multiply_add(line.y, kColumn ? conj(v1) : v1, line.x);
    if constexpr (!kIsComplex<T>) product = multiply_add(line.z, v2, product);
    product *= kColumn ? -conj(tau) : -tau;
    return {line.x + product, multiply_add(product, kColumn ? v1 : conj(v1), line.y),
            multiply_add(product, v2, line.z)};
  }
  template <bool kColumn>
  XL_INLINE void apply(T* line, int stride, bool three) const {
    applied<kColumn>(BulgeColumn<T>::load(line, stride, three)).store(line, stride, three);
  }

 private:
  // Returns whether the result holds. Asking afterwards keeps the test out of the critical path.
  XL_INLINE bool fit(BulgeColumn<T> column) {
    const RealOf<T> squares =
        abs2(column.x) + abs2(column.y) + (kIsComplex<T> ? 0 : abs2(column.z));
    const Reflector<T> reflector = reflector_for_safe_squares(column.x, squares);
    tau = settled(reflector.tau);
    v1 = settled(column.y * reflector.tail_scale);
    v2 = column.z * reflector.tail_scale;
    beta = reflector.beta;
    return squares >= kSafeSquare<RealOf<T>>;
  }
};
