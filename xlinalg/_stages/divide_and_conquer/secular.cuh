// The secular equation of diag(d) + rho z z^T, for rho > 0 and strictly ascending d (xLAED4):
//
// In:  the poles d, the weights, rho, and the index j.
// Out: root j, as an offset from its nearest pole.
//
//     f(t) = 1 / rho + sum of z_i^2 / (d_i - t) = 0
//
// Root j lies between poles j and j + 1, the last one above every pole. The iteration is
// that of R.-C. Li, "Solving secular equations stably and efficiently" (1993), kept inside
// a bracket. All lanes of the team take part, and get the same result.
#pragma once
#include "_backends/gpu/core/team.cuh"

struct alignas(2 * sizeof(Real)) Pole {
  Real at, weight;
};

// A root is kept as an offset from its nearest pole, so that its distance from every pole
// is known to full relative accuracy.
struct alignas(2 * sizeof(Real)) Root {
  Real origin, offset;

  XL_INLINE Real distance_to(Real pole) const { return (pole - origin) - offset; }
};

// 1/x to within an ulp, which in single precision is the hardware's own guess.
XL_INLINE Real quick_reciprocal(Real x) {
  return sizeof(Real) == 4 ? rough_reciprocal(x) : reciprocal(x);
}
XL_INLINE Real quick_square_root(Real x) { return x * inverse_sqrt(larger(x, Limits<Real>::tiny)); }

struct SecularValue {
  Real f, slope;
  Real magnitude;     // the sum of the terms' absolute values
  Real signed_slope;  // the slope of the terms above the point, less that of those below
};

template <class Team>
XL_INLINE SecularValue evaluate_secular(const Team& team, const Pole* poles, int count,
                                        Real inverse_rho, Root point) {
  Real f = 0, slope = 0, magnitude = 0, signed_slope = 0;
  XL_SHARE_OUT_UNROLLED(4, i, team, 0, count) {
    const Pole pole = poles[i];
    const Real inverse = quick_reciprocal(point.distance_to(pole.at)), term = pole.weight * inverse;
    f += term;
    magnitude += abs1(term);
    slope = multiply_add(term, inverse, slope);
    signed_slope = multiply_add(abs1(term), inverse, signed_slope);
  }
  return {inverse_rho + team.sum(f), team.sum(slope), inverse_rho + team.sum(magnitude),
          team.sum(signed_slope)};
}

// The zero of c t^2 - a t + b that lies between the model's two poles, or above both.
XL_INLINE Real model_zero(Real a, Real b, Real c, bool above_both) {
  const Real size = quick_square_root(abs1(a * a - 4 * b * c)), root = above_both ? size : -size;
  const bool adds = (a >= 0) == above_both;
  return (adds ? a + root : 2 * b) * quick_reciprocal(adds ? 2 * c : a - root);
}

// Finds root j, and returns whether it converged. The weights are z^2, and add up to at most one.
template <class Team>
XL_INLINE bool solve_secular(const Team& team, const Pole* poles, int count, int j, Real rho,
                             Root& root) {
  constexpr Real kEps = Limits<Real>::eps, kSmallStep = sizeof(Real) == 4 ? 0x1p-12 : 0x1p-27;
  // Geometric bisection alone needs under 64 steps, and gets every other one from here on.
  constexpr int kTrustedSteps = 16, kMaxSteps = kTrustedSteps + 2 * 64;
  if (count == 1) {
    root = {poles[0].at, rho * poles[0].weight};
    return true;
  }
  const bool last = j == count - 1;
  const Pole left = poles[j - last], right = poles[j - last + 1];
  const Real inverse_rho = reciprocal(rho), gap = right.at - left.at;

  // The sign of f halfway along the interval tells which pole is nearer.
  root = last ? Root{right.at, rho / 2} : Root{left.at, gap / 2};
  SecularValue value = evaluate_secular(team, poles, count, inverse_rho, root);
  const bool from_left = !last && value.f >= 0;
  const Real near_weight = from_left ? left.weight : right.weight;
  const Real rest = value.f - left.weight * quick_reciprocal(root.distance_to(left.at)) -
                    right.weight * quick_reciprocal(root.distance_to(right.at));
  const Real to_far = from_left ? gap : -gap;  // from the nearest pole to the model's other one
  Real next =
      model_zero(rest * to_far + left.weight + right.weight, near_weight * to_far, rest, last);
  root.origin = from_left ? left.at : right.at;

  // The bracket holds |offset|. Its lower end is positive, as the nearest pole's term has
  // to balance the others.
  const Real direction = from_left || last ? 1 : -1;
  Real low = near_weight * quick_reciprocal(2 * value.magnitude);
  Real high = last ? rho * (1 + (count + 16) * kEps) : gap * Real(0.5625);
  const auto is_inside = [&](Real offset) {
    return direction * offset > low && direction * offset < high;
  };

  const Real noise = kEps * (2 + quick_square_root(Real(count)) / 2);
  bool fixed_weight = true;
  Real previous_f = 0;
#pragma unroll 1
  for (int step = 0; step < kMaxSteps; ++step) {
    if ((step >= kTrustedSteps && step % 2) || !is_inside(next))
      next = direction * quick_square_root(low) * quick_square_root(high);
    root.offset = next;
    value = evaluate_secular(team, poles, count, inverse_rho, root);
    if (direction * value.f < 0) low = abs1(next);
    else high = abs1(next);

    // Slow progress from one side means that the other model of f fits better.
    if (!last && value.f * previous_f > 0 && 10 * abs1(value.f) > abs1(previous_f))
      fixed_weight = !fixed_weight;
    previous_f = value.f;
    const Real near = -root.offset, far = to_far - root.offset,
               inverse_near = quick_reciprocal(near);
    const Real near_slope = fixed_weight ? near_weight * inverse_near * inverse_near
                                         : (value.slope - direction * value.signed_slope) / 2;
    const Real change =
        model_zero((near + far) * value.f - near * far * value.slope, near * far * value.f,
                   value.f - far * value.slope + to_far * near_slope, last);
    next += change;

    // The model matches f and its slope, so after a step of relative size s, f is within s^2 of
    // its terms' magnitude. A small step needs no evaluation to confirm it.
    if (abs1(change) <= kSmallStep * abs1(near) &&
        abs1(value.f) <= 2 * kSmallStep * value.magnitude) {
      root.offset = next;
      return true;
    }
    if (abs1(value.f) <= noise * value.magnitude || high - low <= 2 * kEps * high) return true;
  }
  return false;
}
