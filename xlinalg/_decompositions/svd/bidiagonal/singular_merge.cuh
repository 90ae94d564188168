// One merge of the bidiagonal divide and conquer of Gu and Eisenstat (1995), all but its products.
//
// A piece is a run of columns, with the rows that lie within them. So it has a row less than it has
// columns, unless it ends the matrix, and its last right vector is a null vector. Its left vectors
// are made square by a one for the missing row. That row, the tear, joins it to the next piece. In
// the bases of two such halves, the whole is diagonal but for the tear, which has become z.
//
// The diagonal is rounded to multiples of kGrain. Equal entries then form a group, whose z a
// rotation gathers into one pole, and all others are far enough apart. The null vectors are the
// group of zero. The poles are the entries' squares as rounded, which again moves an entry by less
// than an ulp, and so the symmetric secular solver finds every distance to full relative accuracy.
//
// In:  each index's value, in no order, and the first and last entry of its right vector.
// Out: the same for the merged piece. Its vectors in the halves' bases are not stored: an entry
//      follows from a record of its row and one of its column.
// Who: a team for each index, in each of the numbered phases. A phase starts when all teams have
//      finished the one before.
#pragma once
#include "_backends/gpu/core/status.cuh"
#include "_decompositions/svd/bidiagonal/bidiagonal_form.cuh"
#include "_stages/divide_and_conquer/secular.cuh"

constexpr Real kGrain = Limits<Real>::eps * (1 << kPeakExponent);

// Where piece `i` starts when k columns are cut into 2^level nearly equal pieces.
XL_INLINE int cut_at(int k, int level, int i) { return int(1LL * i * k >> level); }
XL_INLINE int longest_piece(int k, int level) { return ((k - 1) >> level) + 1; }

// The piece that holds an index, at one level.
struct Piece {
  int start, size, tear;  // the tear counts from the start

  XL_INLINE Piece(int k, int level, int number)
      : start(cut_at(k, level, number)),
        size(cut_at(k, level, number + 1) - start),
        tear(cut_at(k, level + 1, 2 * number + 1) - start - 1) {}
};

struct alignas(2 * sizeof(Real)) Arrow {
  Real d, z;  // d is negative where z is negligible
};
struct alignas(2 * sizeof(Real)) Edges {
  Real first, last;
};
struct alignas(2 * sizeof(Real)) Membership {
  Real before, all;  // the squares of z in the group, before this member and in all
};

struct alignas(16) SingularRow {
  Real pole, share;  // the group's pole, and the row's share of its refined z
  Real d, z;
};

// The vector of a root; or a deflated one, which is `scale` times z for the members of the group at
// root.origin that come before `own`, and root.offset there.
struct SingularColumn {
  Root root;
  Real scale;
  int own;  // negative for a root

  XL_INLINE Real entry(bool is_left, SingularRow row, int i, int tear) const {
    const Real of_right = row.share * quick_reciprocal(root.distance_to(row.pole));
    const Real of_root = !is_left ? of_right : i == tear ? -1 : row.d * of_right;
    const Real deflated = i < own && row.pole == root.origin ? row.z : 0;
    return i == own ? root.offset : scale * (own < 0 ? of_root : deflated);
  }
};
struct SingularColumns {
  SingularColumn left, right;
};

constexpr int kSingularMergeReals = 22;
struct SingularMergeArrays {
  SingularRow* rows;
  Edges* edges;
  Arrow* arrows;
  Membership* memberships;
  Pole *poles, *refined;  // the latter with the z for which the computed roots are exact
  Root* roots;
  Real *values, *outer_entries;  // of the right vector, at the merged piece's first or last row
  Real* leaders;                 // d for a group's first member, and otherwise infinity
  Real* rhos;
  int *pole_numbers, *pole_counts;

  // The arrays of `entries` indices, a multiple of four, as seen from number `first`.
  XL_INLINE SingularMergeArrays(Real* memory, long long entries, long long first)
      : rows(reinterpret_cast<SingularRow*>(memory) + first),
        edges(reinterpret_cast<Edges*>(memory + 4 * entries) + first),
        arrows(reinterpret_cast<Arrow*>(edges + entries)),
        memberships(reinterpret_cast<Membership*>(arrows + entries)),
        poles(reinterpret_cast<Pole*>(memberships + entries)),
        refined(poles + entries),
        roots(reinterpret_cast<Root*>(refined + entries)),
        values(memory + 16 * entries + first),
        outer_entries(values + entries),
        leaders(outer_entries + entries),
        rhos(leaders + entries),
        pole_numbers(reinterpret_cast<int*>(memory + 20 * entries) + first),
        pole_counts(pole_numbers + entries) {}
};

template <class Team>
struct SingularMerge : SingularMergeArrays {
  const Team team;
  const int size, tear;
  const int null;  // the lower half's null vector, or -1

  XL_INLINE SingularMerge(const SingularMergeArrays& arrays, Piece piece, bool ends_matrix)
      : SingularMergeArrays(arrays),
        team(),
        size(piece.size),
        tear(piece.tear),
        null(ends_matrix ? -1 : size - 1) {}

  // 1. Takes the tear's two entries.
  XL_INLINE void couple(int i, Real diagonal, Real above) const {
    if (team.rank != 0) return;
    const Edges mine = edges[i];
    Arrow arrow{0, i <= tear ? diagonal * mine.last : above * mine.first};
    outer_entries[i] = i <= tear ? mine.first : mine.last;
    if (i == tear) {
      values[i] = abs1(arrow.z);
      arrow.z = with_sign_of(larger(abs1(arrow.z), kGrain), arrow.z);
    } else if (i != null) {
      // What this sum drops is the fraction of a grain.
      constexpr Real kWhole = kGrain / Limits<Real>::eps;
      const Real d = values[i], rounded = d < kWhole ? unfused_sum(d, kWhole) - kWhole : d;
      arrow = abs1(arrow.z) > kGrain ? Arrow{larger(rounded, kGrain), arrow.z} : Arrow{-1, 0};
    }
    arrows[i] = arrow;
  }

  // 2.
  XL_INLINE void join_groups(int i) const {
    const Real d = arrows[i].d;
    Real before = 0, all = 0, rho = 0;
    XL_SHARE_OUT_UNROLLED(4, j, team, 0, size) {
      const Arrow other = arrows[j];
      rho += abs2(other.z);
      if (other.d == d) all += abs2(other.z);
      if (j < i) before = all;
    }
    before = team.sum(before), all = team.sum(all), rho = team.sum(rho);
    if (team.rank != 0) return;
    memberships[i] = {before, all};
    leaders[i] = d >= 0 && before == 0 ? d : infinity<Real>();
    if (i == 0) *rhos = rho;
  }

  // 3. Lines the groups' poles up.
  XL_INLINE void gather(int i) const {
    const Real d = arrows[i].d;
    int number = 0, count = 0;
    XL_SHARE_OUT_UNROLLED(4, j, team, 0, size)
      number += leaders[j] < d, count += leaders[j] < infinity<Real>();
    number = team.sum(number), count = team.sum(count);
    if (team.rank != 0) return;
    pole_numbers[i] = number, pole_counts[i] = count;
    if (leaders[i] < infinity<Real>())
      poles[number] = {d * d, memberships[i].all * reciprocal(*rhos)};
  }

  // 4. Returns whether the iteration converged.
  XL_INLINE bool find_root(int j) const {
    if (j >= pole_counts[j]) return true;
    Root root;
    const bool converged = solve_secular(team, poles, pole_counts[j], j, *rhos, root);
    if (team.rank == 0) roots[j] = root;
    return converged;
  }

  // 5. The z of Gu and Eisenstat, which makes the vectors orthogonal.
  XL_INLINE void refine(int i) const {
    const int count = pole_counts[i];
    if (i >= count) return;
    const Real pole = poles[i].at;
    Real product = 1;
    XL_SHARE_OUT_UNROLLED(4, j, team, 0, count)
      product *= roots[j].distance_to(pole) * reciprocal(j == i ? 1 : pole - poles[j].at);
#pragma unroll
    for (int lanes = 1; lanes < Team::size; lanes *= 2)
      product *= team.broadcast(product, team.rank ^ lanes);
    if (team.rank == 0) refined[i] = {pole, quick_square_root(abs1(product))};
  }

  // 6. Leaves row i's record and value i, and returns column i's records. The value of a vector
  // that is not finite is infinity.
  XL_INLINE SingularColumns describe(int i) const {
    const Arrow arrow = arrows[i];
    if (!(arrow.d >= 0)) {
      // Any pole far from every root will do for a row without weight.
      if (team.rank == 0) rows[i] = {Real(-1e20), 0, 0, 0};
      return {{{0, 1}, 0, i}, {{0, 1}, 0, i}};
    }
    const Membership member = memberships[i];
    const Pole pole = refined[pole_numbers[i]];
    if (team.rank == 0)
      rows[i] = {pole.at, pole.weight * (arrow.z * inverse_sqrt(member.all)), arrow.d, arrow.z};
    if (member.before == 0) return describe_root(i);
    const Real inverse = inverse_sqrt(member.before + abs2(arrow.z));
    const Real inverse_before = inverse_sqrt(member.before);
    const SingularColumn deflated{{pole.at, -member.before * inverse_before * inverse},
                                  arrow.z * inverse * inverse_before,
                                  i};
    return {i == null ? SingularColumn{{0, 1}, 0, i} : deflated, deflated};
  }

  // 7.
  XL_INLINE void find_edges(int i, const SingularColumn& right) const {
    Real first = 0, last = 0;
    XL_SHARE_OUT_UNROLLED(4, j, team, 0, size) {
      const Real term = outer_entries[j] * right.entry(false, rows[j], j, tear);
      first += j <= tear ? term : 0, last += j <= tear ? 0 : term;
    }
    first = team.sum(first), last = team.sum(last);
    if (team.rank == 0) edges[i] = {first, last};
  }

  // Instead of 7, for the whole matrix: writes value i to its place in descending order, and
  // returns that. `loaded` holds the input's squares in `parts` sums, which the values must match.
  XL_INLINE int publish(int i, Exponents exponents, const Real* loaded, int parts,
                        int rows_of_input, Real* sorted, Status* status) const {
    const Real mine = values[i];
    int place = 0;
    Real squares = 0, expected = 0;
    XL_SHARE_OUT_UNROLLED(4, j, team, 0, size) {
      place += j < i ? values[j] >= mine : values[j] > mine;
      squares += abs2(values[j]);
    }
    place = team.sum(place), squares = team.sum(squares);
    if (team.rank != 0) return place;
    sorted[place] = times_power_of_two(mine, -exponents.input - exponents.bidiagonal);
    if (i > 0 || *status != kSolved) return place;
    for (int part = 0; part < parts; ++part) expected += loaded[part];
    const Real miss = times_power_of_two(squares, -2 * exponents.bidiagonal) - expected;
    if (!(abs1(miss) <= 64 * Limits<Real>::eps * rows_of_input * expected)) *status = kInconsistent;
    return place;
  }

 private:
  XL_INLINE SingularColumns describe_root(int i) const {
    const int count = pole_counts[i];
    const Root root = roots[pole_numbers[i]];
    Real right = 0, left = 0;
    XL_SHARE_OUT_UNROLLED(4, j, team, 0, count) {
      const Pole pole = refined[j];
      const Real square = abs2(pole.weight * quick_reciprocal(root.distance_to(pole.at)));
      right += square, left = multiply_add(pole.at, square, left);
    }
    right = team.sum(right), left = 1 + team.sum(left);
    if (team.rank == 0) {
      // Alone, the tear's z can do without its floor. That keeps a diagonal matrix exact.
      const Real of_null = null < 0 ? 0 : arrows[null].z;
      const Real value = count > 1      ? square_root(root.origin + root.offset)
                         : of_null == 0 ? values[i]
                                        : magnitude(Complex<Real>(values[i], of_null));
      values[i] = is_finite(value + right + left) ? value : infinity<Real>();
    }
    return {{root, inverse_sqrt(left), -1}, {root, inverse_sqrt(right), -1}};
  }
};
