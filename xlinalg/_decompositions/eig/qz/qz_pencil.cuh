// A pencil on its way to the generalized Schur form, and the rotations that take it there.
#pragma once
#include "_backends/gpu/core/givens.cuh"
#include "_stages/balance/balance.cuh"

using Value = Complex<Real>;
using Turn = Rotation<Scalar>;

// The permuted and scaled input is (Q h Z^H, Q t Z^H) at all times, if vectors are wanted. If not,
// only the diagonal blocks are kept up to date.
struct Pencil {
  int n;
  Span core;  // Outside these rows and columns, h and t were triangular from the start.
  Matrix<Scalar> h, t;
  Value* alpha;  // Eigenvalue k is alpha[k] / beta[k], and beta[k] is not negative.
  Real* beta;
  bool has_left = false, has_right = false;
  Matrix<Scalar> qh{}, z{};  // Q^H with left vectors, and Z with right ones
  Span basis_lines{};        // The columns of Q^H and the rows of Z that are not zero in the core.

  XL_INLINE bool has_vectors() const { return has_left || has_right; }
  // The rows and columns that a transformation of this diagonal block must be applied to.
  XL_INLINE Span reach(Span block) const { return has_vectors() ? Span{0, n - 1} : block; }
  XL_INLINE bool is_in_core(int k) const { return k >= core.first && k <= core.last; }
  // Of a real pencil's conjugate pair, 1 for the first member and -1 for the second. Otherwise 0.
  XL_INLINE int pairing(int k) const {
    return kIsComplex<Scalar> ? 0 : (alpha[k].im > 0) - (alpha[k].im < 0);
  }
};

// A thread's share of some lines: every `size`th, as for a member of a team.
struct Share {
  int rank, size;
};

// Lays out a workspace: the next `count` items.
template <class T>
XL_INLINE T* take(unsigned char*& next, int count) {
  T* const taken = reinterpret_cast<T*>(next);
  next += count * sizeof(T);
  return taken;
}

// The power of two that takes `size` into [1, 2).
XL_INLINE Real scale_for(Real size) { return power_of_two<Real>(scaling_exponent(size)); }

// The rotation that takes (x, y) to (r, 0). They may be of any size. If y is zero it does nothing.
XL_INLINE Turn turn_clearing_second(Scalar x, Scalar y) {
  const Real scale = scale_for(larger(max_part(x), max_part(y)));
  x *= scale, y *= scale;
  if (is_zero(y)) return {1, Scalar(0)};
  const Real square = abs2(x), inverse_length = inverse_sqrt(square + abs2(y));
  if constexpr (kIsComplex<Scalar>) {
    if (square < kSafeSquare<Real>) return {0, conj(y) * inverse_length};
    const Real factor = inverse_sqrt(square) * inverse_length;
    return {square * factor, x * conj(y) * factor};
  } else {
    return {abs1(x) * inverse_length, y * with_sign_of(inverse_length, real(x))};
  }
}

// The same for entries whose squares cannot overflow. If they are too small, `holds` is cleared.
XL_INLINE Turn unscaled_turn(Scalar x, Scalar y, bool& holds) {
  const Real square = abs2(x), squares = square + abs2(y), inverse_length = inverse_sqrt(squares);
  holds &= (kIsComplex<Scalar> ? square : squares) >= kSafeSquare<Real>;
  if constexpr (kIsComplex<Scalar>) {
    const Real factor = inverse_sqrt(square) * inverse_length;
    return {square * factor, (x * factor) * conj(y)};
  } else {
    return {abs1(x) * inverse_length, y * with_sign_of(inverse_length, real(x))};
  }
}

// Does to (y, x) what `turn` does to (x, y).
XL_INLINE Turn mirrored(Turn turn) { return {turn.c, -conj(turn.s)}; }

// The rotation that takes (x, y) to (0, r).
XL_INLINE Turn turn_clearing_first(Scalar x, Scalar y) {
  return mirrored(turn_clearing_second(y, x));
}

// Of t's core. The whole team calls, and is synced on exit.
template <class Team>
XL_INLINE void clear_below_diagonal(const Team& team, const Pencil& p) {
  XL_SHARE_OUT(i, team, p.core.first, p.core.last + 1) {
#pragma unroll 1
    for (int j = p.core.first; j < i; ++j) p.t(i, j) = Scalar(0);
  }
  team.sync();
}

// Records h / t as eigenvalue k. One thread calls.
XL_INLINE void record_eigenvalue(const Pencil& p, int k, Scalar h, Scalar t) {
  if (imag(t) == 0) {
    p.alpha[k] = real(t) < 0 ? -h : h;
    p.beta[k] = abs1(real(t));
  } else {
    const Scalar scaled = t * scale_for(max_part(t));
    p.alpha[k] = h * (conj(scaled) * inverse_sqrt(abs2(scaled)));
    p.beta[k] = magnitude(t);
  }
}
