// The last check on QZ. Unitary transformations keep the Frobenius norms of h and t and their inner
// product, however singular the pencil is. So does leaving a block off the diagonal out of them.
#pragma once
#include "_decompositions/eig/qz/qz_pencil.cuh"

// eps times the Frobenius norms of the core.
struct Roundoff {
  Real of_h, of_t;
};

struct PencilSums {
  Real of_h = 0, of_t = 0;
  Scalar mixed = Scalar(0);

  // Over the core; once `is_solved`, only over what the Schur form may hold there.
  // The whole team calls. The pencil must be synced, and may be written on exit.
  template <class Team>
  static XL_INLINE PencilSums of(const Team& team, const Pencil& p, bool is_solved) {
    PencilSums sums;
    XL_SHARE_OUT(i, team, p.core.first, p.core.last + 1) {
      PencilSums row;
#pragma unroll 2
      for (int j = is_solved ? i - (p.pairing(i) < 0) : p.core.first; j <= p.core.last; ++j) {
        const Scalar h = p.h(i, j), t = p.t(i, j);
        row.of_h += abs2(h), row.of_t += abs2(t), row.mixed = multiply_add(conj(h), t, row.mixed);
      }
      sums.of_h += row.of_h, sums.of_t += row.of_t, sums.mixed += row.mixed;
    }
    sums = {team.sum(sums.of_h), team.sum(sums.of_t), team.sum(sums.mixed)};
    team.sync();
    return sums;
  }

  XL_INLINE Roundoff roundoff() const {
    return {Limits<Real>::eps * square_root(of_h), Limits<Real>::eps * square_root(of_t)};
  }

  // Whether rounding explains the difference, for order n. NaN and infinity never pass.
  XL_INLINE bool agree_with(PencilSums after, int n) const {
    const Real tolerance = 64 * Limits<Real>::eps * (n + 8);
    return abs1(after.of_h - of_h) <= tolerance * of_h &&
           abs1(after.of_t - of_t) <= tolerance * of_t &&
           abs1(after.mixed - mixed) <= tolerance * square_root(of_h * of_t);
  }
};
