// The secular equation of diag(d) + rho z z^T, for rho > 0 and strictly ascending d (xLAED4):
//
//     f(t) = 1 / rho + sum of z_i^2 / (d_i - t) = 0
//
// Root j lies between poles j and j + 1, the last one above every pole. The iteration is
// that of R.-C. Li, "Solving secular equations stably and efficiently" (1993), kept inside
// a bracket. All lanes of the team take part, and get the same result.
#pragma once
#include "core/scalar.cuh"

template <class R>
struct alignas(2 * sizeof(R)) Pole {
  R at, z;
};

// A root is kept as an offset from its nearest pole, so that its distance from every pole
// is known to full relative accuracy.
template <class R>
struct alignas(2 * sizeof(R)) Root {
  R origin, offset;

  XL_INLINE R distance_to(R pole) const { return (pole - origin) - offset; }
};

template <class R>
struct SecularValue {
  R f;
  R magnitude;    // the sum of the terms' absolute values
  R slope_below;  // of the terms up to `split`
  R slope_above;  // of the others
};

template <class Team, class R>
XL_INLINE SecularValue<R> evaluate_secular(const Team& team, const Pole<R>* poles, int count,
                                           int split, R inverse_rho, Root<R> point) {
  R f = 0, magnitude = 0, below = 0, above = 0;
#pragma unroll 4
  for (int i = team.rank; i < count; i += team.size) {
    const Pole<R> pole = poles[i];
    const R ratio = pole.z * reciprocal(point.distance_to(pole.at));
    f += pole.z * ratio;
    magnitude += abs1(pole.z) * abs1(ratio);
    if (i <= split) below += ratio * ratio;
    else above += ratio * ratio;
  }
  return {inverse_rho + team.sum(f), inverse_rho + team.sum(magnitude), team.sum(below),
          team.sum(above)};
}

// The zero of c t^2 - a t + b that lies between the model's two poles, or above both.
template <class R>
XL_INLINE R model_zero(R a, R b, R c, bool above_both) {
  const R root = (above_both ? 1 : -1) * square_root(abs1(a * a - 4 * b * c));
  return (a < 0) == (root < 0) ? (a + root) / (2 * c) : 2 * b / (a - root);
}

// Finds root j, and returns whether it converged. z has at most unit norm.
template <class Team, class R>
XL_INLINE bool solve_secular(const Team& team, const Pole<R>* poles, int count, int j, R rho,
                             Root<R>& root) {
  constexpr R kEps = Limits<R>::eps;
  // Geometric bisection alone needs under 64 steps, and gets every other one from here on.
  constexpr int kTrustedSteps = 16, kMaxSteps = kTrustedSteps + 2 * 64;
  if (count == 1) {
    root = {poles[0].at, rho * poles[0].z * poles[0].z};
    return true;
  }
  const bool last = j == count - 1;
  const int split = last ? j - 1 : j;
  const Pole<R> left = poles[split], right = poles[split + 1];
  const R inverse_rho = 1 / rho, gap = right.at - left.at;

  // The sign of f halfway along the interval tells which pole is nearer.
  root = last ? Root<R>{right.at, rho / 2} : Root<R>{left.at, gap / 2};
  SecularValue<R> value = evaluate_secular(team, poles, count, split, inverse_rho, root);
  const bool from_left = !last && value.f >= 0;
  const R left2 = left.z * left.z, right2 = right.z * right.z, near2 = from_left ? left2 : right2;
  const R rest = value.f - left2 / root.distance_to(left.at) - right2 / root.distance_to(right.at);

  // The bracket holds |offset|. Its lower end is positive, as the nearest pole's term has
  // to balance the others.
  const R direction = from_left || last ? 1 : -1;
  R low = near2 / value.magnitude / 2, high = last ? rho * (1 + count * kEps) : gap * R(0.5625);
  R next = from_left ? model_zero(rest * gap + left2 + right2, left2 * gap, rest, false)
                     : model_zero(left2 + right2 - rest * gap, -right2 * gap, rest, last);
  root.origin = from_left ? left.at : right.at;

  const R noise = kEps * (2 + square_root(R(count)) / 2);
  bool fixed_weight = !last;
  R previous_f = 0;
  for (int step = 0; step < kMaxSteps; ++step) {
    const bool trusted = step < kTrustedSteps || step % 2 == 0;
    const bool inside = direction * next > low && direction * next < high;
    root.offset = trusted && inside ? next : direction * square_root(low) * square_root(high);
    value = evaluate_secular(team, poles, count, split, inverse_rho, root);
    (direction * value.f < 0 ? low : high) = abs1(root.offset);

    // Slow progress from one side means that the other model of f fits better.
    if (!last && value.f * previous_f > 0 && abs1(value.f) > abs1(previous_f) / 10)
      fixed_weight = !fixed_weight;
    previous_f = value.f;
    const R to_left = root.distance_to(left.at), to_right = root.distance_to(right.at);
    const R slope = value.slope_below + value.slope_above;
    R c = value.f - to_left * value.slope_below - to_right * value.slope_above;
    if (fixed_weight) {
      const R near_slope = near2 / root.offset / root.offset;
      c = from_left ? value.f - to_right * slope + gap * near_slope
                    : value.f - to_left * slope - gap * near_slope;
    }
    const R a = (to_left + to_right) * value.f - to_left * to_right * slope;
    next = root.offset + model_zero(a, to_left * to_right * value.f, c, last);

    if (abs1(value.f) <= noise * value.magnitude || high - low <= 2 * kEps * high) {
      if (direction * next > low && direction * next < high) root.offset = next;
      return true;
    }
  }
  return false;
}
