// A panel of the blocked Hessenberg reduction, as in LAPACK's xLAHR2.
//
// The reflectors of the panel's columns multiply to Q = I - U V^H; keeping U = V T spares the
// triangular factor. Y = H U, of the matrix as the panel found it. U, V and Y are column-major, and
// hold the rows from `first` on, which is a multiple of four.
#pragma once
#include "_backends/gpu/core/matrix.cuh"
#include "_stages/general/record.cuh"

struct Panel {
  Matrix<Scalar> h, u, v, y;
  int n, padded, first, width;

  // `scratch` holds three matrices of padded x `columns`.
  XL_INLINE Panel(Scalar* matrix, int order, int padded_order, Scalar* scratch, int columns,
                  int first_column)
      : h{matrix, padded_order},
        u{scratch, 1, padded_order},
        v{scratch + padded_order * columns, 1, padded_order},
        y{scratch + 2 * padded_order * columns, 1, padded_order},
        n(order),
        padded(padded_order),
        first(first_column),
        width(smaller(columns, order - 2 - first_column)) {}
};
