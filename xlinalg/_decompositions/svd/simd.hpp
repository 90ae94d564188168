// The SVD, a matrix in each lane. Let B be A, or its transpose if A is wide:
//
//   B J = X      by rotations, until the columns of X are orthogonal
//   X = Q S      by reflectors, so that Q is orthonormal at any rank
//
// In:  a, and as the one option whether the longer side gets a full basis.
// Out: U and Vh where there is room for them, descending values, and each matrix's status.
#pragma once
#include <cfloat>

#include "_backends/cpu/simd/job.hpp"
#include "_decompositions/svd/one_sided_jacobi.hpp"

template <class T>
class SingularSolver {
 public:
  explicit SingularSolver(const Job& job)
      : m(job.m),
        n(job.n),
        k(std::min(m, n)),
        length(std::max(m, n)),
        is_wide(m < n),
        has_vectors(job.outputs[0].length),
        basis_size(has_vectors * (job.options[0] ? length : k)),
        u_columns(is_wide ? has_vectors * k : basis_size),
        vh_rows(is_wide ? basis_size : has_vectors * k),
        cosine_tolerance(job.is_single ? FLT_EPSILON / 4 : kEps * std::sqrt(2 * length)),
        a_in(job, job.operands[0], m * n),
        u_out(job, job.outputs[0], m * u_columns),
        values_out(job, job.outputs[1], k),
        vh_out(job, job.outputs[2], vh_rows * n),
        x(k, length + has_vectors * k),
        basis(basis_size, length) {}

  Statuses solve(Group group) {
    Statuses statuses;
    a_in.move_to(group);
    for (int i = 0; i < m; ++i)
      for (int j = 0; j < n; ++j) (is_wide ? x(i, j) : x(j, i)) = a_in.load(i * n + j);
    const Scaling scaling = rescale<Part::kWhole>(x, k, length);
    statuses.require(scaling.is_finite, kNotFinite);
    Real given{}, found{}, values[kLargestOrder];
    for (int j = 0; j < k; ++j) given += sum_of_squares(x.row(j), 0, length);

    if (has_vectors) set_identity(rotations(), k, k);
    const Real negligible = kEps * kEps / 16384 * given;
    const int width = length + has_vectors * k;
    const OneSidedJacobi<T> jacobi{x, k, length, width, cosine_tolerance, negligible};
    statuses.require(jacobi.run(values), kNotConverged);

    for (int j = 0; j < k; ++j) {
      found += values[j];
      values[j] = square_root(values[j]) * inverse_power(scaling.factor);
    }
    statuses.require(at_most(abs1(found - given), 16 * length * kEps * given), kInconsistent);
    values_out.move_to(group);
    XL_EACH_LANE(lane) values_out.store(lane, 0, 1, values, k);
    if (has_vectors) form_basis(), store_vectors(group);
    return statuses;
  }

 private:
  const int m, n, k, length;
  const bool is_wide, has_vectors;
  const int basis_size, u_columns, vh_rows;
  const double cosine_tolerance;
  Stack<T> a_in, u_out;
  Stack<Real> values_out;
  Stack<T> vh_out;
  const OwnedMatrix<T> x;      // each row is a column of X, and then one of J
  const OwnedMatrix<T> basis;  // each row is a column of Q

  XL_INLINE Matrix<T> rotations() const { return {x.row(0) + length, x.stride}; }

  XL_INLINE void form_basis() const {
    T tau[kLargestOrder];
    set_identity(basis, basis_size, length);
    for (int j = 0; j < k; ++j) {
      const auto reflector = Reflector<T>::in_place(x.row(j), j, length);
      tau[j] = reflector.tau;
      reflect_each(x, j + 1, k, conj(tau[j]), x.row(j), j, length);
      basis(j, j) = negated_where(less(reflector.beta, 0), basis(j, j));
    }
    for (int j = k - 1; j >= 0; --j)
      reflect_each(basis, j, basis_size, tau[j], x.row(j), j, length);
  }

  XL_INLINE void store_vectors(Group group) {
    const Matrix<T> shorter = rotations(), longer = basis;
    for (int j = 0; j < k; ++j)
      for (int i = 0; i < k; ++i) shorter(j, i) = conj(shorter(j, i));
    const Matrix<T> left = is_wide ? shorter : longer, right = is_wide ? longer : shorter;
    u_out.move_to(group);
    vh_out.move_to(group);
    XL_EACH_LANE(lane) {
      for (int j = 0; j < u_columns; ++j) u_out.store(lane, j, u_columns, left.row(j), m);
      for (int j = 0; j < vh_rows; ++j) vh_out.store(lane, j * n, 1, right.row(j), n);
    }
  }
};
