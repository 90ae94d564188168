// The complex Schur form in lanes. A real matrix keeps real arithmetic until its blocks are split.
//
// In:  h, scaled to a norm near one.
// Out: the eigenvalues. With a basis, also the triangle t above its diagonal, and the columns of Z
// as the rows of z, where h was Z t Z^H.
#pragma once
#include "_stages/hessenberg/hessenberg.hpp"
#include "_stages/qr_iteration/single_bulge.hpp"

template <class T>
class TriangularForm {
 public:
  const OwnedMatrix<T> h;
  Matrix<Complex> t, z;
  Complex eigenvalues[kLargestOrder];

  TriangularForm(int n, bool has_basis)
      : h(n, n),
        n(n),
        has_basis(has_basis),
        basis(has_basis * n, n),
        complex_copies(!kIsComplex<T> && has_basis ? 2 * n : 0, n) {}

  // Returns the lanes that converged.
  Mask find() {
    reduce_to_hessenberg(h, n, has_basis, basis);
    const Mask has_converged = QrIteration<T>(h, n, has_basis, basis).run();
    t = as_complex(h, 0), z = as_complex(basis, n);
    finish_blocks(h, n, eigenvalues, has_basis, t, z);
    return has_converged;
  }

 private:
  const int n;
  const bool has_basis;
  const OwnedMatrix<T> basis;
  const OwnedMatrix<Complex> complex_copies;

  XL_INLINE Matrix<Complex> as_complex(Matrix<T> x, int first_row) const {
    if constexpr (kIsComplex<T>) return x;
    if (!has_basis) return {};
    const Matrix<Complex> copy{complex_copies.row(first_row), complex_copies.stride};
    for (int i = 0; i < n; ++i)
      for (int j = 0; j < n; ++j) copy(i, j) = x(i, j);
    return copy;
  }
};
