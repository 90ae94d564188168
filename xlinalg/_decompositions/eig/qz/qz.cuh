// The whole eigenproblem of a small general pencil, as in LAPACK's xGGEV.
//
// In:  row-major pencils. With `b_step` zero one b serves all, and `factor` may hold its QR.
// Out: each one's values, its vectors as columns where `left` or `right` is not null, its status.
// Who: TEAM lanes for each pencil of order up to TEAM * LINES, in blocks of one warp.
//
// A team has `shared_step` bytes of shared memory. Without SHARED_BASES its bases lie in
// `global_step` bytes of `workspace`. small.py counts the bytes.
#include "_backends/gpu/core/status.cuh"
#include "_decompositions/eig/qz/qz_check.cuh"
#include "_decompositions/eig/qz/qz_iteration.cuh"
#include "_decompositions/eig/qz/qz_reduction.cuh"
#include "_decompositions/eig/qz/qz_triangular.cuh"
#include "_decompositions/eig/qz/qz_vectors.cuh"

using Team = Lanes<TEAM>;

// What is known of the input waits here, and leaves the registers free.
struct Stage {
  PencilSums sums;
  Scaling scaling;
};
static_assert(sizeof(Stage) <= STAGE_BYTES, "the launcher's count");

// Columns are contiguous in h, t, Z and Q. An odd stride, LINE, spreads rows over the banks.
struct Workspace {
  Stage* stage;
  Pencil pencil;
  Turn* turns;
  Scalar* taus;  // They have served before the first rotation is made, and share its memory.
  int *rows, *columns;

  XL_INLINE Workspace(int n, bool has_left, Value* right, int shared_step, unsigned char* global) {
    unsigned char* shared = shared_memory<unsigned char>() + threadIdx.x / TEAM * shared_step;
    stage = reinterpret_cast<Stage*>(take<unsigned char>(shared, STAGE_BYTES));
    unsigned char*& of_bases = SHARED_BASES ? shared : global;
    constexpr int line = LINE;
    pencil.n = n, pencil.core = {0, n - 1};
    pencil.has_left = has_left, pencil.has_right = right;
    pencil.alpha = take<Value>(shared, n);
    turns = take<Turn>(shared, n), taus = reinterpret_cast<Scalar*>(turns);
    pencil.h = {take<Scalar>(shared, n * line), 1, line};
    pencil.t = {take<Scalar>(shared, n * line), 1, line};
    // The left vectors are finished first. Till then Q^H can lie where the right ones will.
    if (!SHARED_BASES && right) pencil.qh = {reinterpret_cast<Scalar*>(right), n, 1};
    else pencil.qh = {take<Scalar>(of_bases, has_left * n * line), line, 1};
    pencil.z = {take<Scalar>(of_bases, pencil.has_right * n * line), 1, line};
    pencil.beta = take<Real>(shared, n);
    rows = take<int>(shared, n), columns = take<int>(shared, n);
  }
};

// Copies an n x n matrix. Thread r touches only rows r, r + size, ...
template <class T>
XL_INLINE void copy_rows(const Team& team, Matrix<T> from, Matrix<Scalar> to, int n) {
  XL_SHARE_OUT(i, team, 0, n) {
#pragma unroll 2
    for (int j = 0; j < n; ++j) to(i, j) = from(i, j);
  }
}

// One team factors a b that serves a whole stack, scaled as `qz` scales it.
// Out: `factor`, which is t by columns and then the n - 1 taus.
XL_KERNEL(XL_LANES)
factor_shared_b(const Scalar* b, int n, Scalar* factor) {
  const Workspace work(n, false, nullptr, 0, nullptr);
  const Team team;
  const Pencil& p = work.pencil;
  copy_rows(team, Matrix<const Scalar>{b, 1, n}, p.t.transposed(), n);
  rescale(team, p.t, n);
  team.sync();
  factor_triangular<1>(team, p, p.core, factor + n * n);
  copy_rows(team, p.t, {factor, 1, n}, n);
}

// Loads a pencil, and makes t triangular. Returns whether it is finite.
XL_INLINE bool prepare(Workspace& work, const Input& input, const Scalar* factor) {
  const Team team;
  Pencil& p = work.pencil;
  const int n = p.n;
  p.basis_lines = p.core = isolate_in_pencil(team, input, n);
  Scaling scaling;
  if (!survey_pencil(team, input, p, scaling)) return false;
  load_pencil(team, input, p, scaling);
  const PencilSums sums = PencilSums::of(team, p, false);
  if (team.rank == 0) *work.stage = {sums, scaling};

  // The shared factor is of no use to a pencil that was permuted.
  if (factor && p.core.last - p.core.first == n - 1) {
    copy_rows(team, Matrix<const Scalar>{factor, 1, n}, p.t, n);
    XL_SHARE_OUT(k, team, 0, n - 1) work.taus[k] = factor[n * n + k];
    team.sync();
  } else {
    factor_triangular<1>(team, p, {p.core.first, p.reach(p.core).last}, work.taus);
  }
  apply_factor(team, p, work.taus);
  return true;
}

XL_KERNEL(XL_LANES, BLOCKS)
qz(const Scalar* a, const Scalar* b, long long b_step, const Scalar* factor, long long batch, int n,
   int is_homogeneous, int shared_step, unsigned char* workspace, long long global_step,
   Value* values, Value* left, Value* right, Status* status) {
  const long long matrix = (long long)blockIdx.x * (kLanes / TEAM) + threadIdx.x / TEAM;
  if (left) left += matrix * n * n;
  if (right) right += matrix * n * n;
  Workspace work(n, left, right, shared_step, workspace + matrix * global_step);
  const Team team;
  Pencil& p = work.pencil;
  const Stage& stage = *work.stage;
  const auto report = [&](Status outcome) {
    if (team.rank == 0 && matrix < batch) status[matrix] = outcome;
  };

  const Input input{{a + matrix * n * n, n}, {b + matrix * b_step, n}, work.rows, work.columns};
  const bool is_loaded = matrix < batch && prepare(work, input, factor);
  // The other teams keep in step, on whatever their shared memory holds.
  if (!is_loaded) p.core = {0, -1}, p.has_left = p.has_right = false;
  Warp().sync();
  reduce_to_hessenberg_triangular<TEAM, LINES>(p, n - 1);
  const bool has_converged = iterate_qz<TEAM>(p, stage.sums.roundoff(), work.turns);
  if (!is_loaded) return report(kNotFinite);
  if (!has_converged) return report(kNotConverged);
  if (team.any(!stage.sums.agree_with(PencilSums::of(team, p, true), n)))
    return report(kInconsistent);
  write_pencil_values(team, p, stage.scaling, is_homogeneous,
                      values + matrix * n * (1 + is_homogeneous));

  if (p.has_vectors()) unify_scales(team, p, stage.scaling);
  bool finite = true;
#pragma unroll 1
  for (int turn = !p.has_left; turn < 1 + p.has_right; ++turn) {
    const Side side{p, turn == 0};
    const Matrix<Value> vectors{side.is_left ? left : right, n};
    find_form_vectors<false>(team, side, stage.scaling, vectors);
    team.sync();
    XL_SHARE_OUT(i, team, 0, n) transform_row<false>(side, i, vectors);
    team.sync();
    finite &= write_pencil_vectors(team, side, side.is_left ? work.rows : work.columns, vectors);
    team.sync();
  }
  report(team.any(!finite) ? kInconsistent : kSolved);
}
