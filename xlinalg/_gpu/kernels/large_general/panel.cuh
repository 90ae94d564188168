// A panel of the blocked Hessenberg reduction, as in LAPACK's xLAHR2.
//
// The reflectors of columns first .. first + width - 1 multiply to Q = I - U V^H; keeping U = V T
// spares the triangular factor. Y = H U, of the matrix as the panel found it. U, V and Y hold rows
// first + 1 .. n - 1 only. A column takes three steps: `reflect_column`, `multiply_trailing` and
// `finish_column`, with the block in step before the second and the third.
// Out: the panel's own columns of H below row `first`. The rest of H is only read.
#pragma once
#include "core/householder.cuh"
#include "core/matrix.cuh"
#include "core/team.cuh"

constexpr int kMostPanelColumns = 32;

struct Panel {
  Matrix<Scalar> h, u, v, y, spare;
  int n, first;

  // `scratch` holds four column-major matrices of n x `columns`.
  XL_INLINE Panel(Scalar* matrix, Scalar* scratch, int order, int columns, int first_column)
      : h{matrix, order},
        u{scratch, 1, order},
        v{scratch + order * columns, 1, order},
        y{scratch + 2 * order * columns, 1, order},
        spare{scratch + 3 * order * columns, 1, order},
        n(order),
        first(first_column) {}

  XL_INLINE Scalar& tau(int j) const { return spare(0, j); }
};

// dots[i] = basis(:, i)^H V(:, j) for i < j, by a warp each.
template <class Team>
XL_INLINE void project_column(const Team& team, const Panel& panel, Matrix<Scalar> basis, int j,
                              Scalar* dots) {
  const Warp warp;
  for (int i = team.rank / kLanes; i < j; i += team.warps) {
    Scalar dot = 0;
#pragma unroll 4
    XL_SHARE_OUT(r, warp, panel.first + 1, panel.n)
      dot = multiply_add(conj(basis(r, i)), panel.v(r, j), dot);
    dot = warp.sum(dot);
    if (warp.rank == 0) dots[i] = dot;
  }
  team.sync();
}

// Brings the panel's column j up to date, and makes the reflector that clears it.
template <class Team>
XL_INLINE void reflect_column(const Team& team, const Panel& panel, int j, Scalar* dots) {
  const int column = panel.first + j, top = panel.first + 1, n = panel.n;
  const Matrix<Scalar> v = panel.v;
  XL_SHARE_OUT(r, team, top, n) {
    Scalar entry = panel.h(r, column);
#pragma unroll 4
    for (int i = 0; i < j; ++i) entry = multiply_add(-panel.y(r, i), conj(v(column, i)), entry);
    v(r, j) = entry;
  }
  team.sync();
  project_column(team, panel, panel.u, j, dots);

  Real peak = 0;
  XL_SHARE_OUT(r, team, top, n) {
    Scalar entry = v(r, j);
#pragma unroll 4
    for (int i = 0; i < j; ++i) entry = multiply_add(-v(r, i), dots[i], entry);
    v(r, j) = entry;
    if (r > column) peak = larger(peak, max_part(entry));
    if (r == column + 1) dots[j] = entry;
  }
  const int exponent = scaling_exponent(team.max(peak));
  const Real scale = power_of_two<Real>(exponent);
  Real squares = 0;
  XL_SHARE_OUT(r, team, top, n)
    if (r > column + 1) squares += abs2(v(r, j) * scale);
  const Reflector<Scalar> reflector = make_reflector(dots[j] * scale, team.sum(squares));

  XL_SHARE_OUT(r, team, top, n) {
    const Scalar entry = v(r, j);
    if (r <= column) {
      panel.h(r, column) = entry;
      v(r, j) = 0;
    } else if (r == column + 1) {
      panel.h(r, column) = reflector.beta * power_of_two<Real>(-exponent);
      v(r, j) = 1;
      panel.tau(j) = reflector.tau;
    } else {
      panel.h(r, column) = 0;
      v(r, j) = entry * scale * reflector.tail_scale;
    }
  }
}

// Y(:, j) = H V(:, j), which reads the whole trailing matrix and so decides the reduction's time.
// `threads` take part, of one block or of several, and this one has rank `rank` among them.
XL_INLINE void multiply_trailing(const Panel& panel, int j, int rank, int threads) {
  constexpr int kRows = 4, kWidth = 16, kWarpRows = kLanes / kWidth * kRows;
  const Lanes<kWidth, true> lanes;
  const int n = panel.n;
  for (int top = panel.first + 1 + rank / kLanes * kWarpRows; top < n;
       top += threads / kLanes * kWarpRows) {
    const int row = top + rank % kLanes / kWidth * kRows;
    const Scalar* rows[kRows];
    Scalar sums[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      rows[r] = &panel.h(smaller(row + r, n - 1), 0);
      sums[r] = 0;
    }
#pragma unroll 4
    XL_SHARE_OUT(c, lanes, panel.first + j + 1, n) {
      const Scalar weight = panel.v(c, j);
#pragma unroll
      for (int r = 0; r < kRows; ++r) sums[r] = multiply_add(rows[r][c], weight, sums[r]);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const Scalar sum = lanes.sum(sums[r]);
      if (lanes.rank == r && row + r < n) panel.y(row + r, j) = sum;
    }
  }
}

// Completes column j of U and of Y.
template <class Team>
XL_INLINE void finish_column(const Team& team, const Panel& panel, int j, Scalar* dots) {
  project_column(team, panel, panel.v, j, dots);
  const Scalar tau = panel.tau(j);
  XL_SHARE_OUT(r, team, panel.first + 1, panel.n) {
    Scalar u = panel.v(r, j), y = panel.y(r, j);
#pragma unroll 4
    for (int i = 0; i < j; ++i) {
      u = multiply_add(-panel.u(r, i), dots[i], u);
      y = multiply_add(-panel.y(r, i), dots[i], y);
    }
    panel.u(r, j) = tau * u;
    panel.y(r, j) = tau * y;
  }
}
