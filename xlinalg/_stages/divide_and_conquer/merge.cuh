// One merge of divide and conquer, all but the product of eigenvectors (xLAED1 to xLAED3).
//
// Tearing a tridiagonal matrix at an entry e takes |e| from the diagonal on both sides. With the
// two halves diagonalised, what remains is diag(d) + rho z z^T, where z is the upper half's last
// row of vectors and the lower half's first.
//
// In:  d, in any order and `sortable`, in `values`.
// Out: the merged eigenvalues in their place, in no order. The eigenvector matrix is not stored: an
//      entry follows from a record of its row and one of its column, deflating rotations included.
// Who: a team for each index below `size`, in each of the numbered phases. A phase starts when all
//      teams have finished the one before.
// Scratch: MergeArrays, in shared or global memory.
#pragma once
#include "_stages/divide_and_conquer/secular.cuh"

// Where piece `i` starts when order n is cut into 2^level nearly equal pieces.
XL_INLINE int piece_start(int n, int level, int i) { return int(1LL * i * n >> level); }
// The largest piece. A level's eigenvectors are n rows of this length, each of its own piece.
XL_INLINE int piece_size(int n, int level) { return ((n - 1) >> level) + 1; }

struct alignas(2 * sizeof(Real)) Coupled {
  Real d, z;
};

struct alignas(16) RowRecord {
  Coupled pole;  // the pole of the row's group of nearly equal d, and its share of the refined z
  Real z;        // zero if negligible
  int position;  // in the order of ascending d
};

// Either the vector of a root, or a deflated one. That is `scale` times z at the positions from
// `first` to before `last`, and root.offset at `last`.
struct ColumnRecord {
  Root root;
  Real scale;
  int first, last;  // last < 0 for a root

  // Both kinds are worked out, since a branch would keep the rows' loads from overlapping.
  XL_INLINE Real entry(RowRecord row) const {
    const Real of_root = row.pole.z * quick_reciprocal(root.distance_to(row.pole.d));
    const bool in_group = unsigned(row.position - first) < unsigned(last - first);
    return row.position == last ? root.offset : scale * (last < 0 ? of_root : in_group ? row.z : 0);
  }
};

// A negligible z leaves its d as an eigenvalue. Nearly equal d form a group, whose z rotations
// gather into one pole; each member after the first leaves an eigenvalue.
struct alignas(2 * sizeof(Real)) Fate {
  Real value;     // the eigenvalue left; for a group's first member, its pole
  Real gathered;  // the group's z before this member joined; for the first member, in the end
};

// How a position stands to the last one before it that is not negligible.
enum Link { kIsNegligible, kOpensRun, kJoinsRun };

// kMergeReals reals and three integers for each eigenvalue.
constexpr int kMergeReals = 15;
struct MergeArrays {
  Real* values;
  Coupled* sorted;
  Fate* fates;
  Pole* poles;
  Root* roots;
  Coupled* refined;  // the poles with the z for which the computed roots are exact
  RowRecord* rows;
  int* leaders;  // the position of the group's first member, or -1 where z is negligible
  int* groups;   // each position's Link; from phase 4 on, at a first member, the number of its pole
  int* order;    // the columns by ascending value

  // The arrays of `entries` eigenvalues, a multiple of four, as seen from number `first`.
  XL_INLINE MergeArrays(Real* memory, long long entries, long long first)
      : values(memory + first),
        sorted(reinterpret_cast<Coupled*>(memory + entries) + first),
        fates(reinterpret_cast<Fate*>(sorted + entries)),
        poles(reinterpret_cast<Pole*>(fates + entries)),
        roots(reinterpret_cast<Root*>(poles + entries)),
        refined(reinterpret_cast<Coupled*>(roots + entries)),
        rows(reinterpret_cast<RowRecord*>(memory + 11 * entries) + first),
        leaders(reinterpret_cast<int*>(memory + kMergeReals * entries) + first),
        groups(leaders + entries),
        order(groups + entries) {}
};
static_assert(sizeof(RowRecord) == 4 * sizeof(Real));

template <class Team>
struct Merge : MergeArrays {
  const Team team;
  const int size;
  const Real coupling, rho;

  XL_INLINE Merge(const MergeArrays& arrays, int size, Real coupling)
      : MergeArrays(arrays), team(), size(size), coupling(coupling), rho(2 * abs1(coupling)) {}

  // Where values[i] stands, ties going by index.
  XL_INLINE int rank_of(int i) const {
    const Real mine = values[i];
    int before = 0;
    XL_SHARE_OUT_UNROLLED(4, j, team, 0, size)
      before += j < i ? values[j] <= mine : values[j] < mine;
    return team.sum(before);
  }

  // 1. The rows are those of the two halves' vectors that meet at the tear.
  XL_INLINE void sort(int i, int upper_size, const Real* upper_row, const Real* lower_row) const {
    constexpr Real kRootHalf = 0.70710678118654752440;
    const Real entry = i < upper_size ? upper_row[i] : lower_row[i - upper_size];
    const Real factor = i < upper_size ? kRootHalf : with_sign_of(kRootHalf, coupling);
    const int position = rank_of(i);
    if (team.rank != 0) return;
    sorted[position] = {values[i], entry * factor};
    rows[i].position = position;
  }

  // 2. Decides the position's Link. Two threads that each worked it out could differ at a tie, as
  // the compiler fuses each copy of `can_join` in its own way.
  XL_INLINE void link(int position) const {
    if (team.rank != 0) return;
    const Real tolerance = deflation_tolerance();
    // A lone product has nothing to fuse with, so all threads agree on this one.
    const auto is_negligible = [&](int i) { return rho * abs1(sorted[i].z) <= tolerance; };
    if (is_negligible(position)) {
      groups[position] = kIsNegligible;
      leaders[position] = -1;
      fates[position].value = sorted[position].d;
      return;
    }
    int i = position - 1;
    while (i >= 0 && is_negligible(i)) --i;
    const bool joins = i >= 0 && can_join(sorted[i], sorted[position], tolerance);
    groups[position] = joins ? kJoinsRun : kOpensRun;
  }

  // 3. A position that opens a run cuts it into groups (xLAED2).
  XL_INLINE void deflate(int position) const {
    if (team.rank != 0 || groups[position] != kOpensRun) return;
    const Real tolerance = deflation_tolerance();
    Coupled open = sorted[position];
    int leader = leaders[position] = position;
#pragma unroll 1
    for (int i = position + 1; i < size && groups[i] != kOpensRun; ++i) {
      if (groups[i] == kIsNegligible) continue;
      const Coupled next = sorted[i];
      if (can_join(open, next, tolerance)) {
        const Real squares = abs2(open.z) + abs2(next.z), inverse = inverse_sqrt(squares);
        const Real moved = (next.d - open.d) * abs2(next.z * inverse);
        fates[i] = {next.d - moved, open.z};
        open = {smaller(open.d + moved, next.d), squares * inverse};
      } else {
        fates[leader] = {open.d, open.z};
        open = next, leader = i;
      }
      leaders[i] = leader;
    }
    fates[leader] = {open.d, open.z};
  }

  // 4. Lines the groups' poles up, and returns their number.
  XL_INLINE int gather(int position) const {
    int before = 0, count = 0;
    XL_SHARE_OUT_UNROLLED(4, i, team, 0, size) {
      count += leaders[i] == i;
      if (i < position) before = count;
    }
    before = team.sum(before);
    if (team.rank == 0 && leaders[position] == position) {
      const Fate fate = fates[position];
      groups[position] = before;
      poles[before] = {fate.value, abs2(fate.gathered)};
      refined[before] = {fate.value, fate.gathered};
    }
    return team.sum(count);
  }

  // 5. For j < count. Returns whether the iteration converged.
  XL_INLINE bool find_root(int j, int count) const {
    Root root;
    const bool converged = solve_secular(team, poles, count, j, rho, root);
    if (team.rank == 0) roots[j] = root;
    return converged;
  }

  // 6. For i < count: Gu and Eisenstat's z, but for a common factor. It makes the vectors
  // orthogonal.
  XL_INLINE void refine(int i, int count) const {
    const Real pole = poles[i].at;
    Real product = 1;
    XL_SHARE_OUT_UNROLLED(4, j, team, 0, count) {
      const Root root = roots[j];
      product *= root.distance_to(pole) * reciprocal(j == i ? 1 : pole - poles[j].at);
    }
#pragma unroll
    for (int lanes = 1; lanes < Team::size; lanes *= 2)
      product *= team.broadcast(product, team.rank ^ lanes);
    if (team.rank == 0) refined[i].z = with_sign_of(quick_square_root(abs1(product)), refined[i].z);
  }

  // 7. Leaves row i's record and value i, and returns column i's record. The value of a vector that
  // is not finite is infinity.
  XL_INLINE ColumnRecord finish(int i, int count) const {
    Real value;
    const ColumnRecord record = column(i, count, value);
    if (!is_finite(value + record.scale)) value = infinity<Real>();
    if (team.rank == 0) values[i] = value, rows[i] = row(rows[i].position);
    return record;
  }

 private:
  XL_INLINE Real deflation_tolerance() const {
    // The whole matrix has a norm of at least one. The floor keeps the secular terms in range.
    const Real norm =
        larger(larger(abs1(sorted[0].d), abs1(sorted[size - 1].d)), larger(rho, Real(0.125)));
    return 2 * Limits<Real>::eps * norm;
  }

  // Whether the rotation that gathers both z into one leaves a negligible entry.
  static XL_INLINE bool can_join(Coupled a, Coupled b, Real tolerance) {
    return (b.d - a.d) * abs1(a.z * b.z) <= tolerance * (abs2(a.z) + abs2(b.z));
  }

  // The column that takes this position, and its eigenvalue. A group's first gets its root.
  XL_INLINE ColumnRecord column(int position, int count, Real& value) const {
    const int leader = leaders[position];
    value = fates[position].value;
    if (leader < 0) return {{0, 1}, 0, position, position};
    if (leader != position) {
      const Real z = sorted[position].z, gathered = fates[position].gathered;
      const Real inverse = inverse_sqrt(abs2(gathered) + abs2(z));
      return {{0, -gathered * inverse}, z * inverse * reciprocal(gathered), leader, position};
    }
    const Root root = roots[groups[position]];
    Real squares = 0;
    XL_SHARE_OUT_UNROLLED(4, j, team, 0, count) {
      const Coupled pole = refined[j];
      squares += abs2(pole.z * quick_reciprocal(root.distance_to(pole.d)));
    }
    value = root.origin + root.offset;
    return {root, inverse_sqrt(team.sum(squares)), 0, -1};
  }

  XL_INLINE RowRecord row(int position) const {
    const int leader = leaders[position];
    // Any pole far from every root will do for a row without weight.
    if (leader < 0) return {{Real(1e30), 0}, 0, position};
    const Coupled pole = refined[groups[leader]];
    const Real z = sorted[position].z, gathered = fates[leader].gathered;
    return {{pole.d, z == gathered ? pole.z : pole.z * z * reciprocal(gathered)}, z, position};
  }
};
