// The rotation G for which G (first, above; conj(above), second) G^H is diagonal. The entries come
// from a matrix scaled so that its largest is at least about one.
#pragma once
#include "_backends/gpu/core/givens.cuh"

template <class T>
struct JacobiRotation : Rotation<T> {
  using R = RealOf<T>;
  R shift;  // what `first` gains and `second` loses

  // From cos(2 theta), by two inverse square roots and no division.
  XL_INLINE JacobiRotation(R first, R second, T above) {
    // Beside its square, one that underflows is far below rounding error. That spares a branch.
    constexpr R kTinyGap = R(sizeof(R) == 4 ? 0x1p-48 : 0x1p-490);
    // A gap under rounding error is widened to it. Noise between equal eigenvalues would otherwise
    // turn them by 45 degrees in every sweep, and the iteration would converge only linearly.
    const R least_gap = multiply_add(Limits<R>::eps / 8, abs1(first), kTinyGap);
    const R difference = first - second;
    const R half_gap = multiply_add(R(0.5), abs1(difference), least_gap);
    const R coupling = abs2(above);
    const R half_inverse_radius = R(0.5) * inverse_sqrt(multiply_add(half_gap, half_gap, coupling));
    const R cosine_squared = multiply_add(half_gap, half_inverse_radius, R(0.5));
    const R secant = inverse_sqrt(cosine_squared);
    const R sine_per_entry = with_sign_of(half_inverse_radius * secant, difference);
    this->c = cosine_squared * secant;
    this->s = above * sine_per_entry;
    shift = coupling * sine_per_entry * secant;
  }
};
