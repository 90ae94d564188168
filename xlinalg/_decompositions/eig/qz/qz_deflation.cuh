// What the QZ iteration settles without a sweep: infinite eigenvalues, and real 2 x 2 blocks.
//
// In: an unreduced block of a Hessenberg-triangular pencil, and shared room for one rotation.
// The whole team calls. All must be synced on entry, and is synced on exit.
#pragma once
#include "_decompositions/eig/qz/qz_pencil.cuh"

// Single rotations of a block. The first thread makes each from the entries, and clears what it
// has left of one; the barrier in the next rotation, or in `finish`, shows that to the others.
template <class Team>
struct Turner {
  const Team& team;
  const Pencil& p;
  const Span block;
  Turn& slot;

  // Turns rows k and k + 1.
  template <class Make>
  XL_INLINE void rows(int k, Make make) const {
    const Span columns{larger(k - 1, block.first), p.reach(block).last};
    turn(p.h.transposed(), p.t.transposed(), p.qh.transposed(), p.has_left, k, columns, make);
  }
  template <class Make>
  XL_INLINE void columns(int k, Make make) const {
    turn(p.h, p.t, p.z, p.has_right, k, {p.reach(block).first, smaller(k + 2, block.last)}, make);
  }
  XL_INLINE void clear(Scalar& entry) const {
    if (team.rank == 0) entry = Scalar(0);
  }
  XL_INLINE void finish() const { team.sync(); }

  template <class Make>
  XL_INLINE void turn(Matrix<Scalar> h, Matrix<Scalar> t, Matrix<Scalar> basis, bool has_basis,
                      int k, Span lines, Make make) const {
    if (team.rank == 0) slot = make();
    team.sync();
    const Turn rotation = slot;
    const auto apply = [&](Matrix<Scalar> m, int i) {
      Scalar x = m(i, k), y = m(i, k + 1);
      rotation.apply(x, y);
      m(i, k) = x, m(i, k + 1) = y;
    };
    XL_SHARE_OUT(i, team, lines.first, lines.last + 1) apply(h, i), apply(t, i);
    if (has_basis)
      XL_SHARE_OUT(i, team, p.basis_lines.first, p.basis_lines.last + 1) apply(basis, i);
    team.sync();
  }
};

// Sets t(j, j) to zero, chases the zero to the nearer end of the block, and splits that infinite
// eigenvalue off. LAPACK's xLAQZ0 chases it upwards, and xHGEQZ downwards.
template <class Team>
XL_INLINE void deflate_infinite(const Turner<Team>& turner, int j) {
  const Matrix<Scalar> h = turner.p.h, t = turner.p.t;
  const int first = turner.block.first, last = turner.block.last;
  turner.clear(t(j, j));
  if (j - first <= last - j) {
    for (int k = j; k >= first; --k) {
      const int column = larger(k - 1, first);
      if (k > first) {
        turner.columns(column,
                       [&] { return turn_clearing_first(t(column, column), t(column, k)); });
        turner.clear(t(column, column));
      }
      turner.rows(k, [&] { return turn_clearing_second(h(k, column), h(k + 1, column)); });
      turner.clear(h(k + 1, column));
    }
  } else {
    for (int k = j; k <= last; ++k) {
      const int row = smaller(k + 1, last);
      if (k < last) {
        turner.rows(k, [&] { return turn_clearing_second(t(k, row), t(row, row)); });
        turner.clear(t(row, row));
      }
      turner.columns(k - 1, [&] { return turn_clearing_first(h(row, k - 1), h(row, k)); });
      turner.clear(h(row, k - 1));
    }
  }
  turner.finish();
}

// A real 2 x 2 block, with each matrix scaled to a norm near one. t's diagonal is not near zero.
struct RealBlock {
  Real h00, h01, h10, h11, t00, t01, t11;
  int h_exponent, t_exponent;

  XL_INLINE RealBlock(const Pencil& p, int k) {
    const Matrix<Scalar> h = p.h.from(k, k), t = p.t.from(k, k);
    h_exponent = scaling_exponent(abs1(h(0, 0)) + abs1(h(0, 1)) + abs1(h(1, 0)) + abs1(h(1, 1)));
    t_exponent = scaling_exponent(abs1(t(0, 0)) + abs1(t(0, 1)) + abs1(t(1, 1)));
    const Real of_h = power_of_two<Real>(h_exponent), of_t = power_of_two<Real>(t_exponent);
    h00 = real(h(0, 0)) * of_h, h01 = real(h(0, 1)) * of_h;
    h10 = real(h(1, 0)) * of_h, h11 = real(h(1, 1)) * of_h;
    t00 = real(t(0, 0)) * of_t, t01 = real(t(0, 1)) * of_t, t11 = real(t(1, 1)) * of_t;
  }

  // The larger eigenvalue, or the one above the real axis. The quadratic formula is backward
  // stable only for a diagonal t, so a copy of the block is turned to t's singular vectors.
  XL_INLINE void find_eigenvalue(Value& alpha, Real& beta) const {
    const Real gap = Real(0.5) * (t00 * t00 - t01 * t01 - t11 * t11), cross = t00 * t01;
    const Real spread = abs1(gap) + magnitude(Value{gap, cross});
    const auto clearing = [](Real x, Real y) {
      const Turn turn = turn_clearing_second(x, y);
      return Rotation<Real>{turn.c, real(turn.s)};
    };
    const auto right = gap >= 0 ? clearing(spread, cross) : clearing(cross, spread);
    Real large = right.c * t00 + right.s * t01, below = right.s * t11;
    const auto left = clearing(large, below);
    left.apply(large, below);
    Real a = h00, b = h01, c = h10, d = h11;
    right.apply(a, b), right.apply(c, d), left.apply(a, c), left.apply(b, d);
    // Now t = diag(large, t00 t11 / large), and beta is the geometric mean of their sizes.
    const Real determinant = t00 * t11, sign = with_sign_of(Real(1), determinant);
    beta = square_root(abs1(determinant));
    const Real first = a * (beta / large), second = sign * d * (large / beta);
    const Real mean = Real(0.5) * (first + second), half_gap = Real(0.5) * (first - second);
    const Real discriminant = multiply_add(half_gap, half_gap, sign * b * c);
    const Real root = square_root(abs1(discriminant));
    alpha = discriminant < 0 ? Value{mean, root} : Value{mean + with_sign_of(root, mean)};
  }
};

// For the block of two rows from k of a real pencil. Records its eigenvalues if they are a
// conjugate pair. If not, `turns` gets the rotations of columns and of rows that make it
// triangular, by the same choices as in LAPACK's xLAGV2. One thread calls.
XL_INLINE void examine_real_block(const Pencil& p, int k, Turn* turns) {
  const RealBlock m(p, k);
  Value alpha;
  Real beta;
  m.find_eigenvalue(alpha, beta);
  p.alpha[k] = alpha * power_of_two<Real>(-m.h_exponent), p.alpha[k + 1] = conj(p.alpha[k]);
  p.beta[k] = p.beta[k + 1] = beta * power_of_two<Real>(-m.t_exponent);
  if (p.pairing(k)) return;
  Real x = beta * m.h00 - alpha.re * m.t00, y = beta * m.h01 - alpha.re * m.t01;
  const Real lower_x = beta * m.h10, lower_y = beta * m.h11 - alpha.re * m.t11;
  if (abs1(lower_x) + abs1(lower_y) > abs1(x) + abs1(y)) x = lower_x, y = lower_y;
  const Turn to_eigenvector = turns[0] = turn_clearing_first(x, y);
  // The two first columns are then parallel, and the longer one knows the direction better.
  const Matrix<Scalar> longer = (abs1(alpha.re) <= beta ? p.t : p.h).from(k, k);
  Scalar top[] = {longer(0, 0), longer(0, 1)}, bottom[] = {longer(1, 0), longer(1, 1)};
  to_eigenvector.apply(top[0], top[1]), to_eigenvector.apply(bottom[0], bottom[1]);
  turns[1] = turn_clearing_second(top[0], bottom[0]);
}

// Records the eigenvalues of a core that has come apart into blocks of one row, or if it is real
// also of two. `turns` is shared room for a rotation for each row.
template <class Team>
XL_INLINE void settle_diagonal(const Team& team, const Pencil& p, Turn* turns) {
  const auto starts_block = [&](int k) {
    return !kIsComplex<Scalar> && k >= p.core.first && k < p.core.last && !is_zero(p.h(k + 1, k));
  };
  if constexpr (!kIsComplex<Scalar>) {
    // Of two adjacent rows at most one starts a block.
#pragma unroll 1
    for (int k = p.core.first + 2 * team.rank; k < p.core.last; k += 2 * team.size)
      if (const int top = k + !starts_block(k); starts_block(top))
        examine_real_block(p, top, turns + top);
    team.sync();
#pragma unroll 1
    for (int k = p.core.first; k < p.core.last; ++k) {
      if (!starts_block(k) || p.pairing(k)) continue;
      const Turner<Team> turner{team, p, {k, k + 1}, turns[k]};
      turner.columns(k, [&] { return turns[k]; });
      turner.rows(k, [&] { return turns[k + 1]; });
      turner.clear(p.h(k + 1, k)), turner.clear(p.t(k + 1, k));
      turner.finish();
    }
  }
  XL_SHARE_OUT(k, team, p.core.first, p.core.last + 1)
    if (!starts_block(k) && !starts_block(k - 1)) record_eigenvalue(p, k, p.h(k, k), p.t(k, k));
}
