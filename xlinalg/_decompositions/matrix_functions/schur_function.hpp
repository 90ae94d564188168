// The principal square root or logarithm, a matrix in each lane, from the Schur form.
//
// In:  a. The options are whether the logarithm is wanted, and the order of the caller's matrix,
// which leads a.
// Out: the function, and each matrix's status. What needs the care of host_roots.py counts as
// inconsistent: an eigenvalue that may be zero, or a real matrix's pair near the negative axis.
#pragma once
#include <complex>

#include "_backends/cpu/simd/job.hpp"
#include "_decompositions/matrix_functions/triangular_functions.hpp"
#include "_stages/balance/balance.hpp"
#include "_stages/schur_form/triangular_form.hpp"

template <class T>
class SchurFunctionSolver {
 public:
  explicit SchurFunctionSolver(const Job& job)
      : n(job.n),
        is_logarithm(job.options[0]),
        order(std::min(job.options[1], n)),
        result_eps(job.eps()),
        largest_result(job.largest()),
        a_in(job, job.operands[0], n * n),
        result_out(job, job.outputs[0], n * n),
        a(n, n),
        logarithm(is_logarithm * n, n),
        product(n, n),
        form(n, true),
        balancing(n) {}

  Statuses solve(Group group) {
    Statuses statuses;
    a_in.move_to(group);
    for (int i = 0; i < n; ++i)
      for (int j = 0; j < n; ++j) a(i, j) = a_in.load(i * n + j);
    const Scaling scaling = rescale<Part::kWhole>(a, n, n);
    statuses.require(scaling.is_finite, kNotFinite);
    balancing.isolate(a, form.h);
    statuses.require(form.find(), kNotConverged);
    judge_eigenvalues(statuses);
    if (!any(statuses.sound())) return statuses;

    Real back_to_input = splat(1);
    if (is_logarithm)
      statuses.require(find_logarithm(statuses.sound(), scaling.factor), kInconsistent);
    else back_to_input = find_root(scaling.factor);
    const Matrix<T> x = form.h;
    leave_basis(is_logarithm ? Matrix<Complex>(logarithm) : form.t, x);
    Mask is_sound = commutes(x);
    result_out.move_to(group);
    for (int i = 0; i < n; ++i) {
      T line[kLargestOrder];
      for (int j = 0; j < n; ++j)
        line[j] = x(i, j) * back_to_input, is_sound &= at_most(abs1(line[j]), largest_result);
      XL_EACH_LANE(lane) result_out.store(lane, i * n, 1, line, n);
    }
    statuses.require(is_sound, kInconsistent);
    return statuses;
  }

 private:
  const int n;
  const bool is_logarithm;
  const int order;
  const double result_eps, largest_result;
  Stack<T> a_in, result_out;
  const OwnedMatrix<T> a;
  const OwnedMatrix<Complex> logarithm, product;
  TriangularForm<T> form;
  Balancing<T> balancing;
  Mask is_negative[kLargestOrder];  // though rounding has put it under the axis

  XL_INLINE Real frobenius_norm(Matrix<T> x) const {
    Real squares{};
    for (int i = 0; i < n; ++i) squares += sum_of_squares(x.row(i), 0, n);
    return square_root(squares);
  }

  void judge_eigenvalues(Statuses& statuses) {
    const Real rounding = result_eps * (4 + 2 * std::sqrt(n)) * frobenius_norm(a);
    // A pair's errors grow as the inverse of its angle with the axis.
    const double least_angle = kEps / result_eps / 16;
    Mask is_doubtful{}, is_not_real{}, is_under{};
    for (int k = 0; k < n; ++k) {
      const Complex value = form.eigenvalues[k];
      const Mask is_left = less(value.re, 0), is_sized = greater(size_of(value), rounding);
      is_doubtful |= ~is_sized;
      is_negative[k] = Mask{};
      if constexpr (kIsComplex<T>) is_under |= is_negative[k] = is_left & less(value.im, 0);
      else {
        is_not_real |= is_left & is_sized & equal(value.im, 0);
        is_doubtful |= less(abs1(value.im), -least_angle * value.re);
      }
    }
    statuses.require(~is_not_real, kNotReal);
    statuses.require(~is_doubtful, kInconsistent);
    if (any(is_under)) keep_real_values(rounding);
  }

  // Only the eigenvalues of a real or Hermitian matrix are known to belong on the axis.
  void keep_real_values(Real rounding) {
    Mask is_real = ~Mask{}, is_hermitian = ~Mask{};
    for (int i = 0; i < order; ++i)
      for (int j = 0; j < order; ++j) {
        is_real &= equal(imag(a(i, j)), 0);
        is_hermitian &= equal(max_part(a(i, j) - conj(a(j, i))), 0);
      }
    for (int k = 0; k < n; ++k) {
      const Complex value = form.eigenvalues[k];
      Mask is_unpaired = is_real;
      for (int j = 0; j < n && any(is_unpaired); ++j)
        is_unpaired &= greater(abs2(value - conj(form.eigenvalues[j])), abs2(value.im));
      is_negative[k] &= is_hermitian | is_unpaired | (is_real & at_most(-value.im, rounding));
    }
  }

  // In place of t. Returns the factor that the root of the input has beside it.
  Real find_root(Real scale) {
    // An even exponent, whose root is exact.
    const Real root_of_scale = Real(Mask(square_root(scale)) & kExponentBits);
    const Real evening = root_of_scale * root_of_scale * inverse_power(scale);
    Complex roots[kLargestOrder];
    for (int i = 0; i < n; ++i) {
      form.t(i, i) = roots[i] = principal_root(form.eigenvalues[i] * evening, is_negative[i]);
      for (int j = i + 1; j < n; ++j) form.t(i, j) = form.t(i, j) * evening;
    }
    take_root(~Mask{}, form.t, roots, n);
    return inverse_power(root_of_scale);
  }

  Mask find_logarithm(Mask chosen, Real scale) {
    const Mask found = take_logarithm(chosen, form.t, form.eigenvalues, is_negative, n, logarithm);
    for (int k = 0; k < n; ++k) {
      // Scaled back first, since the sum of two logarithms would cancel near the identity.
      const Complex value = form.eigenvalues[k] * inverse_power(scale);
      Complex& entry = logarithm(k, k);
      XL_EACH_LANE(lane) {
        const auto image = std::log(std::complex(value.re[lane], std::fabs(value.im[lane])));
        entry.re[lane] = image.real(), entry.im[lane] = image.imag();
      }
      entry.im = negated_where(less(form.eigenvalues[k].im, 0), entry.im);
      entry.im += only(is_negative[k], splat(2 * 3.14159265358979324));
    }
    return found;
  }

  // x = Z f Z^H for a triangle f, which x may overwrite.
  void leave_basis(Matrix<Complex> f, Matrix<T> x) {
    const Matrix<Complex> z = form.z;
    for (int l = 0; l < n; ++l) {
      balancing.restore(z.row(l), false);
      for (int i = 0; i < n; ++i) product(l, i) = f(l, l) * z(l, i);
      for (int k = 0; k < l; ++k) add_multiple(product.row(l), f(k, l), z.row(k), 0, n);
    }
    for (int i = 0; i < n; ++i) {
      T* const line = x.row(i);
      for (int j = 0; j < n; ++j) line[j] = T{};
      for (int l = 0; l < n; ++l) {
        const Complex factor = product(l, i), *const column = z.row(l);
        for (int j = 0; j < n; ++j)
          if constexpr (kIsComplex<T>) line[j] = multiply_add(factor, conj(column[j]), line[j]);
          else
            line[j] = multiply_add(factor.re, column[j].re,
                                   multiply_add(factor.im, column[j].im, line[j]));
      }
    }
  }

  // With a, by one vector. It catches a gross fault, and not the loss of a few digits.
  Mask commutes(Matrix<T> x) const {
    T by_a[kLargestOrder], by_x[kLargestOrder], difference[kLargestOrder];
    for (int i = 0; i < n; ++i) by_a[i] = by_x[i] = difference[i] = T{};
    for (int i = 0; i < n; ++i) {
      const T weight = splat((i % 3 ? 1.0 : -1.0) / (1 + i % 7));
      add_multiple(by_a, weight, a.row(i), 0, n), add_multiple(by_x, weight, x.row(i), 0, n);
    }
    for (int i = 0; i < n; ++i) {
      add_multiple(difference, by_a[i], x.row(i), 0, n);
      add_multiple(difference, -by_x[i], a.row(i), 0, n);
    }
    const Real allowed = 0x1p-26 * frobenius_norm(a) * frobenius_norm(x);
    return at_most(square_root(sum_of_squares(difference, 0, n)), allowed);
  }
};
