// How divide and conquer splits a matrix, and how a merge describes its eigenvectors.
//
// A merge diagonalises diag(d) + rho z z^T. Its eigenvector matrix is never stored: each entry
// follows from a record of its row and one of its column, deflating rotations included.
#pragma once
#include "core/scalar.cuh"

// Where piece `i` starts when order n is cut into 2^level nearly equal pieces.
XL_INLINE int piece_start(int n, int level, int i) { return int(1LL * i * n >> level); }
// The largest piece. A level's eigenvectors are n rows of this length, each of its own piece.
XL_INLINE int piece_size(int n, int level) { return (n - 1 >> level) + 1; }

struct alignas(16) RowRecord {
  Real pole;     // the pole that stands for this row's group of nearly equal d
  Real weight;   // the row's share of that pole's recomputed z
  Real z;        // zero if negligible
  int position;  // in the order of ascending d
};

// Either the vector of a root, origin + offset, or a deflated one. That is `scale` times z at the
// positions from `first` to before `last`, and `offset` at `last`.
struct ColumnRecord {
  Real origin, offset, scale;
  int first, last;  // last < 0 for a root

  XL_INLINE Real entry(const RowRecord& row) const {
    if (last < 0) return row.weight * reciprocal((row.pole - origin) - offset) * scale;
    if (row.position == last) return offset;
    return row.position >= first && row.position < last ? scale * row.z : 0;
  }
};
