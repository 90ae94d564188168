// Householder reduction to upper bidiagonal form (xGEBD2), with one pass over the matrix a step.
//
// In:  row-major m x n matrices. Let B be A, or A^T if A is wide, with k columns.
// Out: real d and e with Q^H (2^exponents.input B) P bidiagonal; the sum of the squares that each
//      block loaded; and the status. A matrix that is not finite is replaced by zeros. `left` holds
//      the k reflectors of Q and `right` those of conj(P): number j is zero above row j, and one
//      there.
//      With SPREAD and fewer `steps` than k, bidiagonalize_held.cuh must take the others.
//      Without TWO_SIDED it is a QR factorization (xGEQR2) of finite matrices with entries near one
//      at most: `right` gets the row-major R, and of the rest only Q is written.
// Who: a team of TEAM lanes or a block for each matrix; with SPREAD, a crew of blocks, to which the
//      columns are dealt in turn.
// Memory: a team has `near_packs` of shared memory, for a `Header`, its SweepArrays and its last
//      `cached` columns. The other columns are in `left`, which needs SPREAD. With FAR_ARRAYS the
//      SweepArrays are in `far`. A crew has 2 (size + 2) lines of `exchange`.
#include "_backends/gpu/core/crew.cuh"
#include "_backends/gpu/core/status.cuh"
#include "_decompositions/svd/bidiagonal/bidiagonal_form.cuh"
#include "_decompositions/svd/bidiagonal/column_sweep.cuh"

constexpr int kParts = ceil_div(TEAM, 32);
// Up to this size, each block of a crew adds all the blocks' products, which saves a barrier.
constexpr int kSmallCrew = 8;
// Long columns are read in whole cache lines.
constexpr int kRowAlignment = ALIGNED_PACKS * kPack;

// A sum over the team, whose barrier is the caller's.
template <class T>
struct PendingSum {
  T parts[kParts];

  XL_INLINE void add(T share) {
    const Lanes<smaller(TEAM, 32), true> lanes;
    share = lanes.sum(share);
    if (lanes.rank == 0) parts[threadIdx.x % TEAM / 32] = share;
  }
  XL_INLINE T total() const { return Lanes<kParts, true>().sum(parts[threadIdx.x % kParts]); }
};

struct Header {
  Scalar x_head, w_head, row_head;
  PendingSum<Scalar> overlap;
  PendingSum<Real> column_squares, row_squares;
};
constexpr int kHeaderPacks = ceil_div((3 + 3 * kParts) * sizeof(Scalar), 16);
static_assert(sizeof(Header) <= 16 * kHeaderPacks, "the launcher's count is out of date");

// What a right reflector is made from: the pivot row, and the columns' product with its tail.
struct RowProduct {
  Scalar head;
  Real squares;
  const Scalar *pivot_column, *parts;
  int count, stride;

  XL_INLINE Scalar at(int row) const {
    Scalar sum = Real(0);
#pragma unroll 4
    for (int part = 0; part < count; ++part) sum += parts[1LL * part * stride + row];
    return sum;
  }
};

template <class Team>
struct Bidiagonalizer {
  const Team team;
  Crew crew;
  Header& header;
  const SweepArrays arrays;
  const ColumnRun<int> near;
  const ColumnRun<long long> far;
  const int rows, k, steps, ld, own, run_packs;
  Scalar* const exchange;

  XL_INLINE int index_of(int column) const { return rank() + column * size(); }
  XL_INLINE int rank() const { return SPREAD ? crew.rank : 0; }
  XL_INLINE int size() const { return SPREAD ? crew.size : 1; }
  // The first of the block's columns whose index is at least j.
  XL_INLINE int column_from(int j) const { return (j - rank() + size() - 1) / size(); }
  XL_INLINE Scalar* column_at(int column) const {
    return scalars_of(!SPREAD || column >= near.first ? near[column] : far[column]);
  }
  static XL_INLINE int top_row(int j) { return j / kRowAlignment * kRowAlignment; }
  // Steps use two sets of lines in turn, as a block may be a step ahead of one that still reads.
  XL_INLINE Scalar* line(int j, int number) const {
    return exchange + (j % 2 * (size() + 2LL) + number) * (ld + kPack);
  }

  // Calls visit(row, column, entry) for the block's part of the input, in the order of memory.
  template <class Visit>
  XL_INLINE void for_each_entry(const Scalar* a, bool is_wide, Visit visit) const {
    const int inner = is_wide ? rows : own, outer = is_wide ? own : rows;
    const int outer_step = TEAM / inner, inner_step = TEAM % inner;
    int i = team.rank / inner, j = team.rank % inner;
#pragma unroll 4
    while (i < outer) {
      if (is_wide) visit(j, i, a[1LL * index_of(i) * rows + j]);
      else visit(i, j, a[1LL * i * k + index_of(j)]);
      i += outer_step, j += inner_step;
      if (j >= inner) j -= inner, ++i;
    }
  }

  // The largest part of any entry, or infinity unless all are finite.
  XL_INLINE Real find_peak(const Scalar* a, bool is_wide) {
    Real peak = 0;
    for_each_entry(a, is_wide, [&](int, int, Scalar entry) {
      peak = larger(peak, is_finite(entry) ? max_part(entry) : infinity<Real>());
    });
    peak = team.max(peak);
    if (size() == 1) return peak;
    if (team.rank == 0) *line(1, rank()) = peak;
    crew.sync();
    XL_SHARE_OUT(block, team, 0, size()) peak = larger(peak, real(*line(1, block)));
    return team.max(peak);
  }

  // Returns the sum of the block's squares.
  XL_INLINE Real load(const Scalar* a, bool is_wide, Real scale) {
    Real squares = 0;
    for_each_entry(a, is_wide, [&](int row, int column, Scalar entry) {
      entry = scale == 0 ? Scalar(0) : entry * scale;
      column_at(column)[row] = entry;
      squares += abs2(entry);
    });
    XL_SHARE_OUT(column, team, 0, own) {
      arrays.coefficients[column] = {};
#pragma unroll 1
      for (int row = rows; row < ld; ++row) column_at(column)[row] = Real(0);
    }
    squares = team.sum(squares);
    team.sync();
    if (team.rank == 0) header.row_head = Real(0);
    header.row_squares.add(0);
    team.sync();
    return squares;
  }

  // Makes the blocks' products for step j into the crew's.
  XL_INLINE RowProduct gathered(int j, const RowProduct& mine) {
    const bool has_pivot = j % size() == rank();
    Scalar *const posted = line(j, rank()), *const pivot = line(j, size());
    XL_SHARE_OUT(row, team, j, rows) {
      if (TWO_SIDED) posted[row] = mine.at(row);
      if (has_pivot) pivot[row] = mine.pivot_column[row];
    }
    if (team.rank == 0) posted[rows] = mine.squares;
    if (team.rank == 0 && has_pivot) pivot[rows] = mine.head;
    crew.sync();
    RowProduct all{Real(0), 0, pivot, line(j, 0), size(), ld + kPack};
    if (!TWO_SIDED) return all;
    if (size() > kSmallCrew) {
      const Lanes<8> lanes;
      Scalar* const sums = line(j, size() + 1);
      const int each = round_up(ceil_div(rows + 1 - j, size()), 4), first = j + rank() * each;
#pragma unroll 1
      for (int row = first + team.rank / 8; row < smaller(first + each, rows + 1);
           row += ceil_div(TEAM, 8)) {
        Scalar sum = Real(0);
        XL_SHARE_OUT_UNROLLED(8, block, lanes, 0, size()) sum += line(j, block)[row];
        sum = lanes.sum(sum);
        if (lanes.rank == 0) sums[row] = sum;
      }
      crew.sync();
      all.parts = sums, all.count = 1;
    }
    all.head = pivot[rows], all.squares = real(all.at(rows));
    return all;
  }

  // Leaves the right reflector j pending, but for its effect on column j, which becomes x.
  XL_INLINE Reflector<Scalar> reflect_right(int j, const RowProduct& product) const {
    const Reflector<Scalar> reflector =
        TWO_SIDED ? make_reflector(product.head, product.squares) : Reflector<Scalar>{};
    Real squares = 0;
    Scalar overlap = Real(0);
    XL_SHARE_OUT(row, team, top_row(j), ld) {
      Scalar x = Real(0), w = Real(0);
      if (row >= j && row < rows) {
        x = product.pivot_column[row];
        if (TWO_SIDED) w = reflector.tau * multiply_add(reflector.tail_scale, product.at(row), x);
        x -= w;
      }
      if (row == j) header.x_head = x, header.w_head = w, x = w = Real(0);
      scalars_of(arrays.x)[row] = x, scalars_of(arrays.w)[row] = w;
      squares += abs2(x), overlap = multiply_add(conj(x), w, overlap);
    }
    header.column_squares.add(squares), header.overlap.add(overlap);
    return reflector;
  }

  XL_INLINE void record_right(int j, Scalar tail_scale, Scalar* reflector) const {
#pragma unroll 1
    for (int column = team.rank; index_of(column) < round_up(k, kPack); column += TEAM) {
      const int index = index_of(column);
      Scalar entry = Real(index == j);
      if (index > j && index < k) {
        Coefficients& mine = arrays.coefficients[column];
        entry = mine.of_w = conj(tail_scale * mine.row);
      }
      reflector[index] = entry;
    }
  }

  XL_INLINE void record_triangle(int j, Real diagonal, Scalar* row) const {
    XL_SHARE_OUT(column, team, 0, own) {
      const int index = index_of(column);
      row[index] = index > j ? conj(arrays.coefficients[column].row) : index == j ? diagonal : 0;
    }
  }

  XL_INLINE void record_left(int j, Scalar tail_scale, Scalar* reflector) const {
    XL_SHARE_OUT(row, team, 0, ld)
      reflector[row] = row > j ? scalars_of(arrays.x)[row] * tail_scale : Scalar(row == j);
  }

  // Applies the reflectors j to the later columns. Returns the number of parts of their product.
  XL_INLINE int sweep(int j, const Reflector<Scalar>& reflector) const {
    const int first = column_from(j + 1), next_pivot = index_of(first) == j + 1 ? first : -1;
    const LeftStep step{j,          reflector,       header.w_head, header.overlap.total(),
                        next_pivot, &header.row_head};
    ColumnSweep<Team> pass(arrays, team, step, top_row(j) / kPack, ld / kPack);
    if (SPREAD && first < near.first) {
      const int length = 1 << (31 - __clz(larger(1, run_packs / pass.packs)));
      const int runs = ceil_div(near.first - first, length);
#pragma unroll 1
      for (int run = 0; run < runs; ++run) {
        // Back and forth, so that a step starts with what the cache still holds.
        const int end = near.first - (j % 2 ? run : runs - 1 - run) * length;
        pass.take(far, larger(first, end - length), end);
      }
    }
    if (larger(first, near.first) < own) pass.take(near, larger(first, near.first), own);
    header.row_squares.add(pass.row_squares);
    return pass.has_product ? pass.groups : 0;
  }

  // Writes the columns from j on to `left`, with the right reflector j applied.
  XL_INLINE void leave_rest(int j, Scalar* left) const {
    const Lanes<smaller(TEAM, 32)> lanes;
#pragma unroll 1
    for (int column = column_from(j) + team.rank / 32; column < own; column += kParts) {
      const int index = index_of(column);
      const Scalar of_w = index == j ? Scalar(1) : arrays.coefficients[column].of_w;
      XL_SHARE_OUT_UNROLLED(2, row, lanes, j, rows) {
        const Scalar w = row == j ? header.w_head : scalars_of(arrays.w)[row];
        left[1LL * index * ld + row] = multiply_add(-w, of_w, column_at(column)[row]);
      }
    }
  }

  // Returns the largest entry of the bidiagonal matrix so far.
  XL_INLINE Real reduce(Real* d, Real* e, Scalar* left, Scalar* right, Scalar* left_taus,
                        Scalar* right_taus) {
    Real peak = 0;
    int parts = 0;
#pragma unroll 1
    for (int j = 0; j < k; ++j) {
      const int top = top_row(larger(j - 1, 0));
      const RowProduct mine{header.row_head,
                            header.row_squares.total(),
                            column_at(j / size()),
                            scalars_of(arrays.z) - top,
                            parts,
                            ld - top};
      const Reflector<Scalar> of_row =
          size() == 1 ? reflect_right(j, mine) : reflect_right(j, gathered(j, mine));
      if (TWO_SIDED) record_right(j, of_row.tail_scale, right + 1LL * j * round_up(k, kPack));
      team.sync();
      if (TWO_SIDED && j % size() == rank() && team.rank == 0)
        right_taus[j] = conj(of_row.tau), e[j > 0 ? j - 1 : k - 1] = of_row.beta;
      if (SPREAD && j == steps) {
        leave_rest(j, left);
        break;
      }
      const Reflector<Scalar> of_column =
          make_reflector(header.x_head, header.column_squares.total());
      if (j % size() == rank()) {
        record_left(j, of_column.tail_scale, left + 1LL * j * ld);
        if (team.rank == 0) left_taus[j] = of_column.tau;
        if (TWO_SIDED && team.rank == 0) d[j] = of_column.beta;
      }
      peak = larger(peak, larger(abs1(of_row.beta), abs1(of_column.beta)));
      if (j + 1 < k) parts = sweep(j, of_column);
      team.sync();
      if (!TWO_SIDED) record_triangle(j, of_column.beta, right + 1LL * j * k);
    }
    return peak;
  }
};

XL_KERNEL(THREADS, BLOCKS)
bidiagonalize(const Scalar* a, long long batch, int m, int n, int ld, Real* d, Real* e,
              Scalar* left, Scalar* left_taus, Scalar* right, Scalar* right_taus,
              Exponents* exponents, Real* squares, Status* status, int steps, int first_crew,
              int near_packs, int array_packs, int cached, int run_packs, Packed* far,
              int crew_size, unsigned* barriers, Scalar* exchange) {
  const Crew crew(SPREAD ? crew_size : 1, barriers);
  // Spare teams repeat the last matrix, to stay in step with their warp.
  const long long matrix =
      smaller(1LL * (first_crew + crew.problem) * (THREADS / TEAM) + threadIdx.x / TEAM, batch - 1);
  const int k = smaller(m, n), packs = ld / kPack, own = ceil_div(k - crew.rank, crew.size);
  Packed* const shared = shared_memory<Packed>() + threadIdx.x / TEAM * near_packs;
#if TEAM == THREADS
  using Team = Block<THREADS>;
  const Team team{shared};
#else
  using Team = Lanes<TEAM, true>;
  const Team team;
#endif
  Packed* const x = FAR_ARRAYS ? far + 1LL * blockIdx.x * array_packs : shared + kHeaderPacks;
  Packed* const dots = x + 2 * packs + larger(packs, TEAM);
  Packed* const coefficients = dots + ceil_div(larger(own, TEAM / DOT_LANES), kPack);
  a += matrix * m * n, left += matrix * k * ld;
  Bidiagonalizer<Team> reducer{
      team,
      crew,
      *reinterpret_cast<Header*>(shared),
      {x, x + packs, x + 2 * packs, scalars_of(dots),
       reinterpret_cast<Coefficients*>(coefficients)},
      {shared + kHeaderPacks + (FAR_ARRAYS ? 0 : array_packs), packs,
       SPREAD ? larger(0, own - cached) : 0},
      {reinterpret_cast<Packed*>(left) + 1LL * crew.rank * packs, 1LL * crew.size * packs, 0},
      larger(m, n),
      k,
      steps,
      ld,
      own,
      run_packs,
      exchange + 1LL * crew.problem * 2 * (crew.size + 2) * (ld + kPack)};

  if (!TWO_SIDED) {
    reducer.load(a, false, 1);
    reducer.reduce(d, e, left, right + matrix * k * k, left_taus + matrix * k, right_taus);
    return;
  }
  const Real input_peak = reducer.find_peak(a, m < n);
  const int exponent = scaling_exponent(input_peak);
  const Real loaded =
      reducer.load(a, m < n, is_finite(input_peak) ? power_of_two<Real>(exponent) : 0);
  if (team.rank == 0) squares[matrix * crew.size + crew.rank] = loaded;
  if (team.rank == 0 && crew.rank == 0) {
    status[matrix] = is_finite(input_peak) ? kSolved : kNotFinite;
    exponents[matrix].input = exponent;
  }
  const Real peak =
      reducer.reduce(d + matrix * k, e + matrix * k, left, right + matrix * k * round_up(k, kPack),
                     left_taus + matrix * k, right_taus + matrix * k);
  if (team.rank == 0 && crew.rank == 0) exponents[matrix].bidiagonal = bidiagonal_exponent(peak);
}

XL_KERNEL(THREADS)
clear_barriers(unsigned* words, int count) { clear_words(words, count); }
