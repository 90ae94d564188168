// Makes the 2 x 2 blocks of Schur forms standard, and with SORTS puts the chosen eigenvalues first.
//
// In:  forms and bases with their statuses; or, if `given_forms` is not null, those to copy there,
//      and `flags` that are not zero for the chosen eigenvalues.
// Out: the same arrays, changed in place, and with SORTS how many eigenvalues were chosen.
// Who: TEAM lanes for each matrix, or with IS_BLOCK a block. A matrix has `scratch_bytes` of
//      `scratch`, or of shared memory where that is null.
//
// In each round, every block that is not chosen swaps with a chosen one right below it. No two such
// pairs overlap, so all swap at once, and n rounds are enough, but for rare repairs.
#include "_backends/gpu/core/pack.cuh"
#include "_backends/gpu/core/status.cuh"
#include "_backends/gpu/core/team.cuh"
#include "_stages/schur_form/local_change.cuh"

#if IS_BLOCK
using Team = Block<THREADS>;
XL_INLINE Team own_team() { return {shared_memory<Scalar>()}; }
#else
using Team = Lanes<TEAM>;
XL_INLINE Team own_team() { return {}; }
#endif
using Change = LocalChange<Scalar, (SORTS && !XL_COMPLEX ? 4 : 2)>;
static_assert(sizeof(Change) == CHANGE_BYTES);

constexpr int kSwapAttempts = 36;
enum Choice { kLeftHalf = 1, kRightHalf, kInsideCircle, kOutsideCircle, kByFlags };

struct Form {
  Team team;
  int n;
  Matrix<Scalar> t, z;
  bool* chosen;
  Change* changes;  // One for every two lines, since a change takes at least two.

  XL_INLINE bool continues_block(int k) const {
    return !XL_COMPLEX && k > 0 && k < n && !is_zero(t(k, k - 1));
  }
  XL_INLINE int block_size(int k) const { return 1 + continues_block(k + 1); }

  // Calls `find(k, change)` for the first line of each block until it opens that change, and
  // `commit(change)` once all have been found. Returns whether there was any.
  template <class Find, class Commit>
  XL_INLINE bool change_all(Find find, Commit commit) const {
    const int slots = n / 2;
    bool found = false;
    XL_SHARE_OUT(slot, team, 0, slots) {
      Change& change = changes[slot];
      change.size = 0;
#pragma unroll 1
      for (int k = 2 * slot; k < 2 * slot + 2 && change.size == 0; ++k)
        if (!continues_block(k)) find(k, change);
      found |= change.size > 0;
    }
    team.sync();
    if (!team.any(found)) return false;
    XL_SHARE_OUT(slot, team, 0, slots) {
      if (changes[slot].size > 0) changes[slot].write_back(t), commit(changes[slot]);
    }
    XL_SHARE_OUT(item, team, 0, slots * n) {
      const Change& change = changes[item / n];
      const int j = item % n;
      if (change.size > 0 && j >= change.first + change.size)
        change.apply<true>(&t(change.first, j), n);
    }
    team.sync();
    XL_SHARE_OUT(item, team, 0, slots * n) {
      const Change& change = changes[item % slots];
      const int i = item / slots;
      if (change.size == 0) continue;
      if (i < change.first) change.apply<false>(&t(i, change.first), 1);
      change.apply<false>(&z(i, change.first), 1);
    }
    team.sync();
    return true;
  }

  XL_INLINE void standardize() const {
#if !XL_COMPLEX
    change_all(
        [&](int k, Change& change) {
          if (block_size(k) == 2) change.open(t, k, 2), change.standardize();
        },
        [](const Change&) {});
#endif
  }

  XL_INLINE bool is_chosen(int k, int choice, const Scalar* flags) const {
    const int top = k - continues_block(k), bottom = top + block_size(top) - 1;
    if (choice == kByFlags) return !is_zero(flags[top]) || !is_zero(flags[bottom]);
    Complex<Real> value = t(k, k);
    if (top < bottom)
      value.im = square_root(abs1(t(top, bottom))) * square_root(abs1(t(bottom, top)));
    if (choice <= kRightHalf) return (value.re < 0) == (choice == kLeftHalf);
    return (abs2(value) <= 1) == (choice == kInsideCircle);
  }

  // Returns whether every swap was accurate.
  XL_INLINE bool reorder() const {
    Real peak = 0;
    XL_SHARE_OUT(k, team, 0, n * n) peak = larger(peak, max_part(t.data[k]));
    peak = team.max(peak);
    bool accurate = true;
    const auto find = [&](int k, Change& change) {
      const int next = k + block_size(k);
      if (next >= n || chosen[k] || !chosen[next]) return;
#pragma unroll 1
      for (int attempt = 0; attempt < kSwapAttempts; ++attempt) {
        change.open(t, k, next + block_size(next) - k);
        // The last attempts may use up more of what a larger matrix is allowed.
        const Real yardstick = attempt < kSwapAttempts / 2 ? peak : peak * (1 + smaller(n, 64) / 8);
        if (change.swap_blocks(next - k, yardstick, attempt)) return;
      }
#if !XL_COMPLEX
      // Only two pairs can fail to swap. Standard form shows whether one is nearly real, and once
      // that is split, its eigenvalues pass anything. Later rounds then try again.
      for (int top = k; top <= next && change.size == 4; top += 2)
        if (t(top, top) != t(top + 1, top + 1)) return change.open(t, top, 2), change.standardize();
#endif
      change.open(t, k, change.size);
      accurate &= change.size == 4 && change.split_nearly_real(peak);
    };
    const auto commit = [&](const Change& change) {
      if (!change.swaps) return;
      bool* const flags = chosen + change.first;
      int count = 0;
      for (int i = 0; i < change.size; ++i) count += flags[i];
      for (int i = 0; i < change.size; ++i) flags[i] = i < count;
    };
    for (int round = 0; round < 4 * n && !team.any(!accurate); ++round)
      if (!change_all(find, commit)) return true;
    return false;
  }
};

XL_KERNEL(THREADS)
finish_schur(long long batch, int n, int choice, const Scalar* given_forms,
             const Scalar* given_bases, const Scalar* flags, Scalar* forms, Scalar* bases,
             int* counts, Status* status, unsigned char* scratch, int scratch_bytes) {
  const Team team = own_team();
  const long long matrix = 1LL * blockIdx.x * (THREADS / TEAM) + threadIdx.x / TEAM;
  if (matrix >= batch) return;
  scratch = IS_BLOCK ? scratch + matrix * scratch_bytes
                     : shared_memory<unsigned char>() + threadIdx.x / TEAM * scratch_bytes;
  const long long start = matrix * n * n;
  const Form form{team,
                  n,
                  {forms + start, n},
                  {bases + start, n},
                  reinterpret_cast<bool*>(scratch),
                  reinterpret_cast<Change*>(scratch + round_up(n, 16))};
  if (given_forms) {
    bool finite = true;
    XL_SHARE_OUT(k, team, 0, n * n) {
      finite &= is_finite(form.t.data[k] = given_forms[start + k]);
      form.z.data[k] = given_bases[start + k];
    }
    finite = !team.any(!finite);
    if (team.rank == 0) status[matrix] = finite ? kSolved : kNotFinite;
    team.sync();
  }
  if (status[matrix] != kSolved) return;
  if (!given_forms) form.standardize();
  if constexpr (SORTS) {
    int count = 0;
    XL_SHARE_OUT(k, team, 0, n)
      count += form.chosen[k] = form.is_chosen(k, choice, flags + matrix * n);
    count = team.sum(count);
    team.sync();
    const bool accurate = form.reorder();
    form.standardize();
    if (team.rank == 0) counts[matrix] = count, status[matrix] = accurate ? kSolved : kNotSeparated;
  }
}
