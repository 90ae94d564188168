// Takes a standard Schur form to a complex triangular one and back, and decides which eigenvalues
// count as zero and which as negative. host_roots.py has the same rules.
//
// Who: `Workers`. Every function needs its input synced, and syncs its output.
#pragma once
#include "_decompositions/matrix_functions/workers.cuh"

using Value = Complex<Real>;

// One row and column of the form. G = [[cosine, i sine], [i sine, cosine]] splits a 2 x 2 block.
struct alignas(Value) Line {
  Value eigenvalue;
  Value image;  // The function's value there.
  Real cosine, sine;
  int partner;  // The offset of the block's other line, or zero.
  bool is_negative;
};
static_assert(sizeof(Line) == LINE_VALUES * sizeof(Value));

// A triangular matrix is stored by diagonals, so that the threads of a sweep read side by side.
XL_INLINE Matrix<Value> by_diagonals(Value* data, int n) { return {data, 1 - n, n}; }

// Calls `visit(i, j)` for each i <= j.
template <class Visit>
XL_INLINE void for_upper_triangle(Workers& workers, Visit visit) {
  XL_SHARE_OUT(k, workers, 0, workers.n * workers.n) {
    const int i = k % workers.n, j = i + k / workers.n;
    if (j < workers.n) visit(i, j);
  }
  workers.sync();
}

// Entry (i, j) of G^H T G, or with a negative sign of G T G^H. `t(i, j)` is called with any
// indices.
template <class Entries>
XL_INLINE Value rotated(const Line* lines, Entries t, int i, int j, Real sign) {
  if (XL_COMPLEX) return t(i, j);
  const Line &row = lines[i], &column = lines[j];
  const int p = i + row.partner, q = j + column.partner;
  const Value turned = t(i, q) * (row.cosine * column.sine) - t(p, j) * (row.sine * column.cosine);
  return t(i, j) * (row.cosine * column.cosine) + t(p, q) * (row.sine * column.sine) +
         Value(-turned.im, turned.re) * sign;
}

// Fills the lines, and T with the complex form times `scale`.
XL_INLINE void make_triangular(Workers& workers, const Scalar* form, Real scale, Line* lines,
                               Matrix<Value> t) {
  const int n = workers.n;
  const auto entry = [&](int i, int j) { return Value(form[i * n + j] * scale); };
  XL_SHARE_OUT(k, workers, 0, n) {
    Line line{entry(k, k), Real(0), 1, 0, 0, false};
    if (!XL_COMPLEX && k > 0 && !is_zero(entry(k, k - 1))) line.partner = -1;
    if (!XL_COMPLEX && k + 1 < n && !is_zero(entry(k + 1, k))) line.partner = 1;
    if (line.partner) {
      const int top = smaller(k, k + line.partner);
      const Real above = entry(top, top + 1).re, below = entry(top + 1, top).re;
      const Real first = square_root(abs1(above)), second = square_root(abs1(below));
      const Real length = square_root(abs1(above) + abs1(below));
      line.cosine = first / length, line.sine = with_sign_of(second, above) / length;
      line.eigenvalue.im = line.partner * first * second;
    }
    lines[k] = line;
  }
  workers.sync();
  for_upper_triangle(workers, [&](int i, int j) {
    // A block's own entries come in closed form: a root near the negative axis magnifies errors.
    if (i == j) t(i, j) = lines[i].eigenvalue;
    else if (j == i + lines[i].partner) t(i, j) = entry(i, j) + entry(j, i);
    else t(i, j) = rotated(lines, entry, i, j, 1);
  });
}

// The function of the form, from `scale` times the function F of the triangular one.
template <class T>
XL_INLINE void make_form(Workers& workers, Matrix<Value> f, Real scale, const Line* lines,
                         T* form) {
  const int n = workers.n;
  const auto entry = [&](int i, int j) { return i <= j ? f(i, j) * scale : Value(0); };
  XL_SHARE_OUT(k, workers, 0, n * n) {
    const Value value = rotated(lines, entry, k / n, k % n, -1);
    if constexpr (kIsComplex<T>) form[k] = value;
    else form[k] = value.re;
  }
  workers.sync();
}

// What rounding does to a simple eigenvalue, in a matrix whose squared entries sum to `squares`.
XL_INLINE Real rounding_of(int n, Real squares) {
  return Limits<Real>::eps * (4 + 2 * square_root(Real(n))) * square_root(squares);
}

// The same for A, by a size that scaling its rows against its columns does not change.
XL_INLINE Real rounding_of(Workers& workers, const Scalar* a, Real scale, const Line* lines) {
  const int n = workers.n;
  Real products = 0, squares = 0;
  XL_SHARE_OUT(j, workers, 0, n) {
    squares += abs2(lines[j].eigenvalue);
#pragma unroll 2
    for (int i = 0; i < n; ++i)
      products += magnitude(a[i * n + j] * scale * (a[j * n + i] * scale));
  }
  return rounding_of(n, larger(workers.sum(products), workers.sum(squares)));
}

// Sets to zero the eigenvalues below `rounding` that are no larger than what rounding the entries
// does to them, which spares those of graded and triangular matrices. With `clips`, all in the left
// half plane go too.
XL_INLINE void find_zeros(Workers& workers, const Scalar* a, const Scalar* basis, Real scale,
                          Real rounding, bool clips, Line* lines) {
  const int n = workers.n;
  XL_SHARE_OUT(k, workers, 0, n) {
    const Real size = magnitude(lines[k].eigenvalue);
    if (size > rounding) continue;
    bool counts_as_zero = clips && lines[k].eigenvalue.re < 0;
    const int partner = k + lines[k].partner;
    const auto share = [&](int i) {
      return larger(max_part(basis[i * n + k]), max_part(basis[i * n + partner]));
    };
    Real own = 0;
#pragma unroll 1
    for (int i = 0; i < n && !counts_as_zero; ++i) {
      Real row = 0;
#pragma unroll 2
      for (int j = 0; j < n; ++j)
        row += smaller(abs1(a[i * n + j] * scale), abs1(a[j * n + i] * scale)) * share(j);
      own += row * share(i);
      counts_as_zero = size <= 4 * Limits<Real>::eps * own;
    }
    if (counts_as_zero) lines[k].eigenvalue = Real(0);
  }
  workers.sync();
}

// Marks the eigenvalues on the negative axis, and returns whether there is one. Rounding moves them
// off it in complex arithmetic, which shows if A's leading block of `order` is real or Hermitian.
XL_INLINE bool find_negatives(Workers& workers, const Scalar* a, int order, Real rounding,
                              Line* lines) {
  const int n = workers.n;
  bool is_real = true, is_hermitian = true, found = false;
  if (XL_COMPLEX) {
    XL_SHARE_OUT(k, workers, 0, order * order) {
      const int i = k / order, j = k % order;
      is_real &= imag(a[i * n + j]) == 0;
      is_hermitian &= is_zero(a[i * n + j] - conj(a[j * n + i]));
    }
    is_real = !workers.any(!is_real), is_hermitian = !workers.any(!is_hermitian);
  }
  XL_SHARE_OUT(k, workers, 0, n) {
    const Value value = lines[k].eigenvalue;
    bool is_negative = value.re < 0 && value.im == 0;
    if (XL_COMPLEX && value.re < 0 && value.im < 0 && (is_real || is_hermitian)) {
      bool is_single = true;
#pragma unroll 1
      for (int j = 0; j < n; ++j)
        is_single &= magnitude(value - conj(lines[j].eigenvalue)) > -value.im;
      is_negative = is_hermitian || is_single || -value.im <= rounding;
    }
    found |= lines[k].is_negative = is_negative;
  }
  workers.sync();
  return workers.any(found);
}
