// Goes around a vendor's xGEEV. The entry points run in the order in which they stand here.
//
// In:  the caller's row-major matrices, and then what the solver made of them.
// Out: values, vectors and statuses.
// Who: a warp for each line, or a block for each matrix (vendor_lines.cuh).
//
// The solver sees H D^-1 P^T A P D H, finite, column-major and with its largest entry near one.
// P and D balance, which must come first since H hides the need for it. The reflector H mixes the
// block that P leaves: cuSOLVER crashes on some matrices whose structure stalls the QR iteration.
// A matrix whose vectors leave too large a residual gets the status kNotConverged.
#include "_decompositions/eig/isolation.cuh"
#include "_backends/gpu/vendor/probe.cuh"

using Value = Complex<Real>;

// What is known of a matrix. Starts as zero bits.
struct Record {
  Peak peak, balanced_peak;
  int is_uneven;
  int norm_bits;  // the scaled matrix's 1-norm as a float, which orders like an int
  Span span;

  // Takes the solver's eigenvalues to those of the input scaled by `peak`.
  XL_INLINE int value_exponent() const {
    return balanced_peak.exponent() - kBalancingExponent<Real>;
  }
};
static_assert(sizeof(Record) == 6 * sizeof(int), "_RECORD_INTS in vendor_general.py");

XL_KERNEL(THREADS)
measure(XL_ATTEMPT, const Scalar* a, Record* records) {
  for_each_line(chosen, count, n, [&](Line line) {
    records[line.slot].peak.include(
        n, [&](int j) { return row_major(a, line.matrix, n)(line.index, j); });
  });
}

// Does balancing's first pass in parallel. Most matrices then need no other.
XL_KERNEL(THREADS)
survey(XL_ATTEMPT, const Scalar* a, Record* records, Neighbours* neighbours) {
  for_each_line(chosen, count, n, [&](Line line) {
    const Warp warp;
    const Matrix<const Scalar> matrix = row_major(a, line.matrix, n);
    Record& record = records[line.slot];
    const int k = line.index;
    int in_row = 0, in_column = 0;
    Real row_squares = 0, column_squares = 0, column_norm = 0;
    XL_SHARE_OUT(i, warp, 0, n) {
      const Scalar across = matrix(k, i), down = matrix(i, k);
      in_row += i != k && !is_zero(across);
      in_column += i != k && !is_zero(down);
      row_squares += abs2(record.peak.scale(across, kBalancingExponent<Real>));
      column_squares += abs2(record.peak.scale(down, kBalancingExponent<Real>));
      column_norm += square_root(abs2(record.peak.scale(down)));
    }
    const Neighbours counts{warp.sum(in_row), warp.sum(in_column)};
    const int step = balancing_step(warp.sum(column_squares), warp.sum(row_squares), 0);
    column_norm = warp.sum(column_norm);
    if (warp.rank > 0) return;
    neighbours[line.slot * n + k] = counts;
    if (step != 0) record.is_uneven = 1;
    atomicMax(&record.norm_bits, __float_as_int(float(column_norm)));
  });
}

// A block for each matrix. Finds P, and u for H = I - u u^T.
//
// H takes the span's first axis to a random direction. That vector alone decides the Hessenberg
// form, so the QR iteration meets what a fully random similarity would give it.
XL_KERNEL(THREADS)
arrange(XL_ATTEMPT, const Scalar* a, Record* records, Neighbours* neighbours, int seed,
        int* origins, Real* reflectors) {
  const Block<THREADS> team{shared_memory<void>()};
  const long long slot = blockIdx.x;
  const Span span = order_by_isolation(team, row_major(a, matrix_in(chosen, slot), n), n,
                                       neighbours + slot * n, origins + slot * n);
  if (team.rank == 0) records[slot].span = span;

  // No entry is near zero, so that every row and column is mixed.
  const auto tail = [&](int i) {
    const Real x = random_real(seed, i - span.first);
    return i > span.first && i <= span.last ? double(x + with_sign_of(Real(0.5), x)) : 0.0;
  };
  double squares = 0;
  XL_SHARE_OUT(i, team, 0, n) squares += abs2(tail(i));
  squares = team.sum(squares);
  // With a head of one, order 2 would only have its axes exchanged.
  const double head = 1 + (0.5 + 0.25 * random_real(seed, 0)) / (span.last - span.first + 1);
  XL_SHARE_OUT(i, team, 0, n) {
    const double entry = squares == 0 ? 0 : i == span.first ? head : tail(i) / square_root(squares);
    reflectors[slot * n + i] = Real(entry * square_root(2 / (1 + head * head)));
  }
}

XL_KERNEL(THREADS)
load(XL_ATTEMPT, const Scalar* a, const Record* records, const int* origins, Scalar* work) {
  for_each_line(chosen, count, n, [&](Line line) {
    const int* const origin = origins + line.slot * n;
    XL_SHARE_OUT(i, Warp(), 0, n) {
      const Scalar entry = row_major(a, line.matrix, n)(origin[i], origin[line.index]);
      column_major(work, line.slot, n)(i, line.index) =
          records[line.slot].peak.scale(entry, kBalancingExponent<Real>);
    }
  });
}

// A block for each matrix. Applies D = diag(2^exponents). In: exponents, all zero.
XL_KERNEL(THREADS)
equalize(XL_ATTEMPT, const Record* records, Scalar* work, int* exponents) {
  const long long slot = blockIdx.x;
  const Record record = records[slot];
  const int size = record.span.last - record.span.first + 1;
  if (size == 1 || (size == n && !record.is_uneven)) return;
  equalize_norms(Block<THREADS>{shared_memory<void>()}, column_major(work, slot, n), n, record.span,
                 exponents + slot * n);
}

XL_KERNEL(THREADS)
measure_balanced(XL_ATTEMPT, const Scalar* work, Record* records) {
  for_each_line(chosen, count, n, [&](Line line) {
    records[line.slot].balanced_peak.include(
        n, [&](int i) { return column_major(work, line.slot, n)(i, line.index); });
  });
}

// u^T x, where `x(i)` gives an entry.
template <class Vector>
XL_INLINE auto along(const Real* u, int n, Vector x) {
  const Warp warp;
  decltype(x(0)) sum = Real(0);
  XL_SHARE_OUT(i, warp, 0, n) sum = multiply_add(u[i], x(i), sum);
  return warp.sum(sum);
}

// Scales and reflects the columns; or, with `rows`, reflects the rows.
XL_KERNEL(THREADS)
mix(XL_ATTEMPT, const Record* records, const Real* reflectors, int rows, Scalar* work) {
  for_each_line(chosen, count, n, [&](Line line) {
    const Matrix<Scalar> lines =
        rows ? row_major(work, line.slot, n) : column_major(work, line.slot, n);
    const Real* const u = reflectors + line.slot * n;
    const Peak peak = records[line.slot].balanced_peak;
    const auto x = [&](int i) {
      return rows ? lines(i, line.index) : peak.scale(lines(i, line.index));
    };
    const Scalar component = along(u, n, x);
    XL_SHARE_OUT(i, Warp(), 0, n) lines(i, line.index) = multiply_add(-u[i], component, x(i));
  });
}

// Eigenvalue k as the solver gave it, with conjugate pairs made exact.
XL_INLINE Value paired_value(const Value* values, int k) {
  return !kIsComplex<Scalar> && k > 0 && values[k].im < 0 ? conj(values[k - 1]) : values[k];
}

XL_KERNEL(THREADS)
store_values(XL_ATTEMPT, const Record* records, const Value* scaled_values, const int* info,
             Value* values, Status* status) {
  for_each_line(chosen, count, n, [&](Line line) {
    if (line.index > 0) return;
    const Warp warp;
    const Record record = records[line.slot];
    bool finite = true;
    XL_SHARE_OUT(k, warp, 0, n) {
      const Value scaled = paired_value(scaled_values + line.slot * n, k);
      finite &= is_finite(scaled);
      Value value = times_power_of_two(scaled, record.value_exponent() + record.peak.exponent());
      // A pair stays one, as its vectors do, even where its imaginary part underflows.
      if (!kIsComplex<Scalar> && scaled.im != 0 && value.im == 0)
        value.im = with_sign_of(Limits<Real>::tiny, scaled.im);
      values[line.matrix * n + k] = value;
    }
    const bool failed = warp.any(!finite) || info[line.slot];
    if (warp.rank == 0) status[line.matrix] = record.peak.outcome(failed);
  });
}

// Unpacks the solver's vectors, undoes H, D and P, and gives each unit norm and a real largest
// entry.
XL_KERNEL(THREADS)
store_vectors(XL_ATTEMPT, const Value* scaled_values, const Scalar* packed, const Real* reflectors,
              const int* exponents, const int* origins, Value* vectors) {
  for_each_line(chosen, count, n, [&](Line line) {
    const Warp warp;
    const long long first = line.slot * n;
    const Matrix<const Scalar> columns = column_major(packed, line.slot, n);
    const Real imaginary_part = kIsComplex<Scalar> ? 0 : scaled_values[first + line.index].im;
    const bool is_second = imaginary_part < 0 && line.index > 0;
    const int k = line.index - is_second;
    const bool paired = imaginary_part != 0 && k + 1 < n;
    const auto mixed = [&](int i) {
      return Value(real(columns(i, k)), paired ? real(columns(i, k + 1)) : imag(columns(i, k)));
    };
    const Value component = along(reflectors + first, n, mixed);
    const auto entry = [&](int i) {
      return multiply_add(-reflectors[first + i], component, mixed(i)) *
             power_of_two<Real>(exponents[first + i]);
    };

    Real squares = 0, largest_square = 0;
    int largest = 0;
    XL_SHARE_OUT(i, warp, 0, n) {
      const Real square = abs2(entry(i));
      squares += square;
      if (square > largest_square) largest_square = square, largest = i;
    }
    largest = warp.max(largest_square == warp.max(largest_square) ? largest : 0);
    const Value pivot = entry(largest);
    const Value factor = conj(pivot) * inverse_sqrt(abs2(pivot)) * inverse_sqrt(warp.sum(squares));
    XL_SHARE_OUT(i, warp, 0, n) {
      Value y = entry(i) * factor;
      if (i == largest) y.im = 0;
      row_major(vectors, line.matrix, n)(origins[first + i], line.index) = is_second ? conj(y) : y;
    }
  });
}

XL_KERNEL(THREADS)
sketch(XL_ATTEMPT, const Scalar* a, const Record* records, Scalar* sketches) {
  for_each_line(chosen, count, n, [&](Line line) {
    const Peak peak = records[line.slot].peak;
    sketch_column(
        n, [&](int i) { return peak.scale(row_major(a, line.matrix, n)(i, line.index)); },
        sketches + (line.slot * n + line.index) * PROBES);
  });
}

XL_KERNEL(THREADS)
check(XL_ATTEMPT, const Scalar* a, const Record* records, const Scalar* sketches,
      const Value* scaled_values, const Value* vectors, Status* status) {
  for_each_line(chosen, count, n, [&](Line line) {
    const Record record = records[line.slot];
    if (!record.peak.is_finite()) return;
    // A little under what is promised, for this check's own rounding.
    const Real limit = 18 * n * Limits<Real>::eps * __int_as_float(record.norm_bits);
    const Value value = times_power_of_two(paired_value(scaled_values + line.slot * n, line.index),
                                           record.value_exponent());
    const auto v = [&](int i) { return row_major(vectors, line.matrix, n)(i, line.index); };
    const bool accurate = column_is_within<Value>(
        limit, n, sketches + line.slot * n * PROBES,
        [&](int i, int k) { return record.peak.scale(row_major(a, line.matrix, n)(i, k)); }, v,
        [&](int i) { return value * v(i); });
    if (!accurate && Warp().rank == 0) status[line.matrix] = kNotConverged;
  });
}
