// A pencil's eigenvalues in the scales of the input, spelled as on the host.
//
// In:  alpha and beta, synced.
// Out: n quotients, or if `is_homogeneous` a row of n alphas and one of n betas.
// The whole team calls.
#pragma once
#include "_decompositions/eig/qz/qz_input.cuh"
#include "_stages/qr_iteration/single_bulge.cuh"

// The powers of two by which alpha[k] and beta[k] exceed those of the input.
XL_INLINE Exponents exponents_at(const Pencil& p, Scaling scaling, int k) {
  return p.is_in_core(k) ? scaling.core : Exponents{0, 0};
}

// A power of two for both of alpha 2^-own.a and beta 2^-own.b. It is zero unless one would
// overflow, or would lose digits to underflow while both are small beside their matrices.
XL_INLINE int common_lift(Value alpha, Real beta, Exponents own, Exponents whole) {
  if (is_zero(alpha) && beta == 0) return 0;
  const int of_alpha = exponent_of(max_part(alpha)) - own.a, of_beta = exponent_of(beta) - own.b;
  if (is_zero(alpha) || beta == 0) {
    const int only = is_zero(alpha) ? of_beta : of_alpha;
    return larger(exponent_of(kSafeSquare<Real>), smaller(only, Limits<Real>::max_exponent)) - only;
  }
  const int wanted = smaller(exponent_of(kSafeSquare<Real>) - smaller(of_alpha, of_beta),
                             -larger(of_alpha + whole.a, of_beta + whole.b));
  return smaller(larger(wanted, 0), Limits<Real>::max_exponent - larger(of_alpha, of_beta));
}

template <class Team>
XL_INLINE void write_pencil_values(const Team& team, const Pencil& p, Scaling scaling,
                                   bool is_homogeneous, Value* values) {
  bool has_imaginary = false;
  XL_SHARE_OUT(k, team, 0, p.n) has_imaginary |= p.alpha[k].im != 0;
  const Value undefined{not_a_number<Real>(), team.any(has_imaginary) ? not_a_number<Real>() : 0};
  XL_SHARE_OUT(k, team, 0, p.n) {
    const Value alpha = p.alpha[k];
    const Real beta = p.beta[k];
    const Exponents e = exponents_at(p, scaling, k);
    if (is_homogeneous) {
      const int lift = common_lift(alpha, beta, e, scaling.whole);
      values[k] = unscaled_eigenvalue<Scalar>(alpha, lift - e.a);
      values[p.n + k] = times_power_of_two(beta, lift - e.b);
    } else if (beta == 0) {
      values[k] = is_zero(alpha) ? undefined : Value(infinity<Real>());
    } else {
      // Into [1/2, 1), which keeps a pair's imaginary part from underflowing on the way.
      const int of_alpha = scaling_exponent(max_part(alpha)), of_beta = scaling_exponent(beta, -1);
      const Value above = alpha * power_of_two<Real>(of_alpha);
      const Real below = beta * power_of_two<Real>(of_beta);
      values[k] = unscaled_eigenvalue<Scalar>(Value{above.re / below, above.im / below},
                                              of_beta - of_alpha + e.b - e.a);
    }
  }
}
