// Jacobi's method in the round-robin order of Brent and Luk (1985). It does several times the
// arithmetic of Householder and QL, in far fewer dependent steps.
//
// In: `a`, of order 2 * pairs with both triangles filled and scaled so that its largest entry lies
// near kJacobiPeak; `spare`, of the same size; with kVectors, the identity in `v`.
// Out: the eigenvalues on the diagonal of `a`, which may have changed places with `spare`, and
// their vectors in `v`. The whole block calls: a thread for each 2 x 2 tile, and any others just
// wait. The matrices must be synced on entry, and are synced on exit.
#pragma once
#include "_backends/gpu/core/matrix.cuh"
#include "_stages/jacobi/jacobi_rotation.cuh"
#include "_stages/jacobi/jacobi_scale.cuh"

// Two indices that meet in a round. The last index stays seated, and the others move in a circle.
struct Pairing {
  int p, q;

  XL_INLINE Pairing(int table, int last) : p(table), q(last - table) {}
  XL_INLINE void advance(int last) {
    p = p + 1 == last ? 0 : p + 1;
    if (q != last) q = q + 1 == last ? 0 : q + 1;
  }
};

template <class T>
struct Tile {
  T pp, pq, qp, qq;

  XL_INLINE Tile(Matrix<T> m, Pairing rows, Pairing columns)
      : pp(m(rows.p, columns.p)),
        pq(m(rows.p, columns.q)),
        qp(m(rows.q, columns.p)),
        qq(m(rows.q, columns.q)) {}
  XL_INLINE void store(Matrix<T> m, Pairing rows, Pairing columns) const {
    m(rows.p, columns.p) = pp, m(rows.p, columns.q) = pq;
    m(rows.q, columns.p) = qp, m(rows.q, columns.q) = qq;
  }
  XL_INLINE void rotate_rows(Rotation<T> rotation) {
    rotation.apply(pp, qp), rotation.apply(pq, qq);
  }
  XL_INLINE void rotate_columns(Rotation<T> rotation) {
    rotation.for_columns().apply(pp, pq), rotation.for_columns().apply(qp, qq);
  }
};

// Returns whether the iteration converged. Unless the matrix `is_graded`, its small eigenvalues are
// rounding noise, and not worth resolving.
template <bool kVectors, class T>
XL_INLINE bool parallel_jacobi(Matrix<T>& a, Matrix<T> spare, Matrix<T> v, int pairs,
                               bool is_graded) {
  using R = RealOf<T>;
  constexpr int kMostSweeps = 60;
  const int last = 2 * pairs - 1, tile_row = threadIdx.x / pairs, tile_column = threadIdx.x % pairs;
  Pairing rows(tile_row, last), columns(tile_column, last);
  for (int round = 0; round < kMostSweeps * last; ++round) {
    const bool is_patient = is_graded && round < kPatientSweeps * last;
    R tolerance = Limits<R>::eps * kJacobiPeak;
    const auto rotation_of = [&](Pairing pair) {
      const T above = a(pair.p, pair.q);
      const R first = real(a(pair.p, pair.p)), second = real(a(pair.q, pair.q));
      const R noise = Limits<R>::eps * size_near(smaller(abs1(first), abs1(second)), is_patient);
      JacobiRotation<T> rotation(first, second, above);
      // Rotations by noise would only add rounding errors, and stir up multiple eigenvalues.
      if (abs1(above) <= noise / 2) rotation.c = 1, rotation.s = T(0), rotation.shift = 0;
      tolerance = smaller(tolerance, noise);
      return rotation;
    };
    bool coupled = false;
    if (tile_row < pairs) {
      Tile<T> tile(a, rows, columns), vectors(kVectors ? v : a, rows, columns);
      const JacobiRotation<T> left = rotation_of(rows), right = rotation_of(columns);
      const R first = real(tile.pp) + left.shift, second = real(tile.qq) - left.shift;
      tile.rotate_rows(left);
      tile.rotate_columns(right);
      coupled = tile_row != tile_column && larger(larger(abs1(tile.pp), abs1(tile.pq)),
                                                  larger(abs1(tile.qp), abs1(tile.qq))) > tolerance;
      if (tile_row == tile_column) tile.pp = first, tile.pq = tile.qp = T(0), tile.qq = second;
      tile.store(spare, rows, columns);
      vectors.rotate_columns(right);
      if (kVectors) vectors.store(v, rows, columns);
      rows.advance(last);
      columns.advance(last);
    }
    exchange(a.data, spare.data);
    if (!__syncthreads_or(coupled)) return true;
  }
  return false;
}
