// Eigenvectors from a generalized Schur form by back-substitution, as in LAPACK's xTGEVC.
//
// In:  the form with its eigenvalues and one side's basis, synced, with norms near one or zero.
// Out: that side's vectors as columns, with unit norm and a real largest entry. The basis is lost.
// There are three steps, in each of which a thread works alone: `find_form_vectors`,
// `transform_row` and `write_pencil_vectors`. The result's memory first holds the form's vectors.
// kIsLarge says how many terms of a sum are loaded at once.
#pragma once
#include "_decompositions/eig/eigenvectors.cuh"
#include "_decompositions/eig/qz/qz_values.cuh"

// Left vectors are the conjugated right ones of the form mirrored in its antidiagonal.
struct Side {
  const Pencil& p;
  const bool is_left;
  const Matrix<Scalar> h = is_left ? p.h.antitransposed(p.n) : p.h;
  const Matrix<Scalar> t = is_left ? p.t.antitransposed(p.n) : p.t;
  const Matrix<Scalar> basis = is_left ? p.qh.transposed().with_columns_reversed(p.n) : p.z;

  // 1 for the upper row of a 2 x 2 block, -1 for the lower one, and otherwise 0.
  XL_INLINE int pairing(int j) const { return is_left ? -p.pairing(p.n - 1 - j) : p.pairing(j); }
  // The eigenvalue of the diagonal block that starts at row `top`. Of a pair, the first.
  XL_INLINE int eigenvalue_at(int top) const {
    return is_left ? p.n - 1 - top - pairing(top) : top;
  }
};

// Calls add(j, x(j, 0)) for j from `first` to `last`.
template <bool kIsLarge, class Add>
XL_INLINE void for_each_term(Matrix<Value> x, int first, int last, Add add) {
  // Enough loads at once to hide most of their latency.
  constexpr int kAtOnce = kIsLarge && sizeof(Scalar) < 16 ? 8 : 4;
  if constexpr (kIsLarge) {
#pragma unroll kAtOnce
    for (int j = first; j <= last; ++j) add(j, x(j, 0));
  } else {
    // Zeros fill the last run up. The compiler would leave its loads to wait for each other.
#pragma unroll 1
    for (; first <= last; first += kAtOnce)
#pragma unroll
      for (int d = 0, j = first; d < kAtOnce; ++d, ++j)
        add(smaller(j, last), j <= last ? x(j, 0) : Value(0));
  }
}

// The null vector of beta h - alpha t for the diagonal block that starts at row `top`, in column
// `top` of `vectors`. One thread finds it. Its largest entry ends up in [1/4, 2 kMostGrowth].
template <bool kIsLarge>
class NullVector {
 public:
  XL_INLINE NullVector(const Side& side, Scaling scaling, int top, Matrix<Value> vectors)
      : side(side), x(vectors.from(0, top)), bottom(top + side.pairing(top)) {
    take_eigenvalue(scaling, side.eigenvalue_at(top));
    if (bottom > top) start_pair(top);
    else x(top, 0) = Real(1);
    // From the last row for every vector, so that a warp's threads read the same entries together.
#pragma unroll 1
    for (int j = side.p.n - 1; j >= 0; --j) {
      const bool is_block = side.pairing(j) < 0;
      j -= is_block;
      if (j >= top) continue;
      if (is_block) solve_block(j);
      else solve_entry(j, remainder(j, j + 1), entry(j, j));
    }
  }

 private:
  const Side& side;
  const Matrix<Value> x;
  const int bottom;
  Value alpha;
  Real beta;

  // In the scales of the whole form, and with the larger of the two near one.
  XL_INLINE void take_eigenvalue(Scaling scaling, int k) {
    constexpr int kOfZero = -8 * Limits<Real>::max_exponent;
    alpha = side.p.alpha[k], beta = side.p.beta[k];
    const Exponents own = exponents_at(side.p, scaling, k);
    const Exponents e{scaling.whole.a - own.a, scaling.whole.b - own.b};
    const int largest = larger(is_zero(alpha) ? kOfZero : exponent_of(max_part(alpha)) + e.a,
                               beta == 0 ? kOfZero : exponent_of(beta) + e.b);
    alpha = times_power_of_two(alpha, e.a - largest);
    beta = times_power_of_two(beta, e.b - largest);
    const Real for_subnormals = scale_for(larger(max_part(alpha), beta));
    alpha *= for_subnormals, beta *= for_subnormals;
  }

  XL_INLINE Value entry(int i, int j) const { return beta * side.h(i, j) - alpha * side.t(i, j); }

  // Minus row i times the vector, from column `from` on.
  XL_INLINE Value remainder(int i, int from) const {
    Value of_h = Real(0), of_t = Real(0);
    for_each_term<kIsLarge>(x, from, bottom, [&](int j, Value known) {
      of_h = multiply_add(side.h(i, j), known, of_h);
      of_t = multiply_add(side.t(i, j), known, of_t);
    });
    return alpha * of_t - beta * of_h;
  }

  // The null vector of the block's larger row.
  XL_INLINE void start_pair(int top) {
    const auto size = [&](int i) { return abs1(entry(i, top)) + abs1(entry(i, bottom)); };
    const int row = size(top) >= size(bottom) ? top : bottom;
    const Value first = entry(row, bottom), second = -entry(row, top);
    const Real peak = larger(max_part(first), max_part(second));
    const bool vanishes = peak < kSafeSquare<Real>;
    x(top, 0) = vanishes ? Value(1) : first * scale_for(peak);
    x(bottom, 0) = vanishes ? Value(0, 1) : second * scale_for(peak);
  }

  // Raising a pivot to eps perturbs the pencil no more than rounding did.
  static XL_INLINE Value usable(Value pivot) {
    return abs1(pivot) < Limits<Real>::eps ? Value(Limits<Real>::eps) : pivot;
  }

  // Sets entry j to right_side / pivot. Returns the factor by which the vector had to shrink.
  XL_INLINE Real solve_entry(int j, Value right_side, Value pivot) {
    pivot = usable(pivot);
    Real shrink = 1;
    if (abs1(right_side) > kMostGrowth * abs1(pivot)) {
      shrink = abs1(pivot) * reciprocal(abs1(right_side));
#pragma unroll 1
      for (int i = j + 1; i <= bottom; ++i) x(i, 0) *= shrink;
    }
    x(j, 0) = divide(right_side * shrink, pivot);
    return shrink;
  }

  // Entries j and j + 1, by elimination with row pivoting.
  XL_INLINE void solve_block(int j) {
    const bool swaps = abs1(entry(j + 1, j)) > abs1(entry(j, j));
    const int upper = j + swaps, lower = j + !swaps;
    const Value pivot = entry(upper, j), beside = entry(upper, j + 1);
    const Value multiplier = divide(entry(lower, j), usable(pivot));
    const Value right_side = remainder(upper, j + 2);
    const Real shrink = solve_entry(j + 1, remainder(lower, j + 2) - multiplier * right_side,
                                    entry(lower, j + 1) - multiplier * beside);
    solve_entry(j, right_side * shrink - beside * x(j + 1, 0), pivot);
  }
};

template <bool kIsLarge, class Team>
XL_INLINE void find_form_vectors(const Team& team, const Side& side, Scaling scaling,
                                 Matrix<Value> vectors) {
  XL_SHARE_OUT(top, team, 0, side.p.n)
    if (side.pairing(top) >= 0) NullVector<kIsLarge>(side, scaling, top, vectors);
}

// Entry i of the vector in a basis's column `top`. A real one has a pair's in two columns.
XL_INLINE Value packed_entry(Matrix<Value> basis, int i, int top, bool) { return basis(i, top); }
XL_INLINE Value packed_entry(Matrix<Real> basis, int i, int top, bool is_pair) {
  return {basis(i, top), is_pair ? basis(i, top + 1) : 0};
}
XL_INLINE void pack_entry(Matrix<Value> basis, int i, int top, bool, Value y) { basis(i, top) = y; }
XL_INLINE void pack_entry(Matrix<Real> basis, int i, int top, bool is_pair, Value y) {
  basis(i, top) = y.re;
  if (is_pair) basis(i, top + 1) = y.im;
}

// Multiplies row i of the basis by the form's vectors. These are triangular, so that can be done
// in place from the last column.
template <bool kIsLarge>
XL_INLINE void transform_row(const Side& side, int i, Matrix<Value> vectors) {
#pragma unroll 1
  for (int top = side.p.n - 1; top >= 0; --top) {
    const int pairing = side.pairing(top);
    if (pairing < 0) continue;
    Value sum = Real(0);
    for_each_term<kIsLarge>(vectors.from(0, top), 0, top + pairing, [&](int j, Value known) {
      sum = multiply_add(side.basis(i, j), known, sum);
    });
    pack_entry(side.basis, i, top, pairing, sum);
  }
}

// `origin` tells each row's place in the input. Returns whether this thread's vectors are finite.
template <class Team>
XL_INLINE bool write_pencil_vectors(const Team& team, const Side& side, const int* origin,
                                    Matrix<Value> vectors) {
  const int n = side.p.n;
  bool finite = true;
  XL_SHARE_OUT(top, team, 0, n) {
    if (side.pairing(top) < 0) continue;
    const bool is_pair = side.pairing(top) > 0;
    const auto entry = [&](int i) {
      const Value y = packed_entry(side.basis, i, top, is_pair);
      return side.is_left ? conj(y) : y;
    };
    Normalizer<Real> normalizer;
#pragma unroll 2
    for (int i = 0; i < n; ++i) normalizer.add(i, entry(i));
    const Value factor = normalizer.factor();
    finite &= is_finite(factor);
    const int k = side.eigenvalue_at(top);
#pragma unroll 1
    for (int i = 0; i < n; ++i) {
      Value y = entry(i) * factor;
      if (i == normalizer.largest_index) y.im = 0;
      vectors(origin[i], k) = y;
      if (is_pair) vectors(origin[i], k + 1) = conj(y);
    }
  }
  return finite;
}
