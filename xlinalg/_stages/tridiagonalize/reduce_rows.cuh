// Reduction to tridiagonal form with the matrix held in a crew's shared memory (xHETD2).
//
// In:  see reduction.cuh; order <= THREADS * ENTRIES + 1.
// Out: the steps down to a leading block of order `stop`.
// Who: a crew per matrix. Its blocks hold whole rows, dealt in turn, so a step costs one pass over
//      shared memory (the last step's update fused with this step's product) and one crew barrier.
//      ROW_LANES lanes share a row and take ROWS_AT_ONCE rows at a time.
// Scratch: `Header`, three vectors and the rows in shared memory; 2 * order RowResults of
//      `exchange` per crew.
#include "_backends/gpu/core/crew.cuh"
#include "_stages/tridiagonalize/reduction.cuh"

constexpr int kWarps = THREADS / 32, kPack = Pack<Scalar>::kSize;

struct alignas(sizeof(Scalar) == 4 ? 8 : 16) RowResult {
  Scalar product;  // the row's entry of A x
  Scalar column;   // its entry of the pivot column
};

struct alignas(16) Header {
  Real norms[kWarps], energies[kWarps];
  RowResult at_pivot;
  Scalar alpha;
  Elimination<Scalar> step;
};
static_assert(sizeof(Header) <= HEADER_BYTES, "the launcher's count is out of date");

struct ResidentRows {
  const Crew& crew;
  const int stride;
  // The update that the rows have not seen yet.
  Scalar *const v = shared_memory<Scalar>() + HEADER_BYTES / sizeof(Scalar), *const w = v + stride;
  Scalar* const x = w + stride;
  Scalar* const rows = x + stride;  // local row l is column index_of(l) of the matrix

  XL_INLINE int index_of(int l) const { return crew.rank + l * crew.size; }

  XL_INLINE void load(const Reduction& in, int size) const {
    const Warp32 warp;
    for (int l = threadIdx.x / 32; l < round_up(ceil_div(size, crew.size), ROWS_AT_ONCE);
         l += kWarps) {
      XL_SHARE_OUT_UNROLLED(4, j, warp, 0, stride)
        rows[l * stride + j] =
            larger(j, index_of(l)) < size ? in.scaled(in.source(j, index_of(l))) : Scalar(0);
    }
  }

  // Applies the pending update to rows and columns below k, and multiplies them by x.
  XL_INLINE void update_and_multiply(int k, RowResult* results) const {
    const Lanes<ROW_LANES, true> lanes;
    constexpr int kRowsPerTurn = THREADS / ROW_LANES * ROWS_AT_ONCE;
    const int warp_first = threadIdx.x / kLanes * (kLanes / ROW_LANES * ROWS_AT_ONCE);
    for (int turn = 0; index_of(turn + warp_first) < k; turn += kRowsPerTurn) {
      const int first = turn + threadIdx.x / ROW_LANES * ROWS_AT_ONCE;
      const int end = index_of(first) < k ? k : 0;  // idle teams still keep step with their warp
      Scalar minus_v[ROWS_AT_ONCE], minus_w[ROWS_AT_ONCE], sums[ROWS_AT_ONCE];
#pragma unroll
      for (int q = 0; q < ROWS_AT_ONCE; ++q) {
        const int row = index_of(first + q);
        minus_v[q] = row < k ? -conj(v[row]) : Scalar(0);
        minus_w[q] = row < k ? -conj(w[row]) : Scalar(0);
        sums[q] = Real(0);
      }
      Scalar* const mine = rows + first * stride;
#pragma unroll 2
      for (int j = lanes.rank * kPack; j < end; j += ROW_LANES * kPack) {
        const Pack<Scalar> vj = pack_at(v + j), wj = pack_at(w + j), xj = pack_at(x + j);
        Pack<Scalar> entries[ROWS_AT_ONCE];
#pragma unroll
        for (int q = 0; q < ROWS_AT_ONCE; ++q) entries[q] = pack_at(mine + q * stride + j);
#pragma unroll
        for (int q = 0; q < ROWS_AT_ONCE; ++q) {
#pragma unroll
          for (int e = 0; e < kPack; ++e) {
            Scalar& entry = entries[q].at[e];
            entry = multiply_add(vj.at[e], minus_w[q], multiply_add(wj.at[e], minus_v[q], entry));
            sums[q] = multiply_add(conj(entry), xj.at[e], sums[q]);
          }
          pack_at(mine + q * stride + j) = entries[q];
        }
      }
#pragma unroll
      for (int q = 0; q < ROWS_AT_ONCE; ++q) sums[q] = lanes.sum(sums[q]);
      // The lane that wrote the pivot column reads it back, which needs no barrier.
      if (lanes.rank != (k - 1) / kPack % ROW_LANES) continue;
#pragma unroll
      for (int q = 0; q < ROWS_AT_ONCE; ++q) {
        const int row = index_of(first + q);
        if (row < k) results[row] = {sums[q], conj(mine[q * stride + k - 1])};
      }
    }
  }

  XL_INLINE void unload(const Reduction& out, int stop) const {
    const Warp32 warp;
    for (int l = threadIdx.x / 32; index_of(l) < stop; l += kWarps) {
      const int row = index_of(l);
      XL_SHARE_OUT(j, warp, 0, row + 1)
        out.leave(j, row, rows[l * stride + j] - v[j] * conj(w[row]) - w[j] * conj(v[row]));
    }
  }
};

XL_KERNEL(THREADS, 1)
reduce_rows(REDUCTION_PARAMETERS, int stop, const Real* peaks, int shares, int crew_size,
            unsigned* barriers, RowResult* exchange) {
  Crew crew(crew_size, barriers);
  const Lanes<32, true> warp;
  Reduction out(crew.problem, REDUCTION_ARGUMENTS);
  out.adopt_survey(peaks + crew.problem * shares, shares, crew.thread() == 0);
  Header& header = *shared_memory<Header>();

  const int size = order - 1;  // the last column starts as x, and needs no row
  const ResidentRows on_chip{crew, round_up(size, kPack)};
  on_chip.load(out, size);
  // Every block finishes every row, so that no second barrier is needed.
  Scalar next_column[ENTRIES];
#pragma unroll
  for (int m = 0; m < ENTRIES; ++m) {
    const int j = threadIdx.x + m * THREADS;
    next_column[m] = j < size ? out.scaled(out.source(j, size)) : Scalar(0);
    if (j >= on_chip.stride) continue;
    on_chip.v[j] = on_chip.w[j] = Real(0);
    on_chip.x[j] = j < size - 1 ? next_column[m] : Scalar(0);
  }
  if (crew.thread() == 0) out.record_diagonal(size, out.scaled(out.source(size, size)));
  __syncthreads();

  int recorder = 0;  // The blocks take turns at writing the results.
  for (int k = size; k >= stop; --k) {
    const int pivot = k - 1;
    // Two buffers in turn: a block may be a step ahead of one that is still reading.
    RowResult* const posted = exchange + (2 * crew.problem + k % 2) * order;
    on_chip.update_and_multiply(k, posted);
    crew.sync();

    RowResult results[ENTRIES];
    Real norm2 = 0, energy = 0;
#pragma unroll
    for (int m = 0; m < ENTRIES; ++m) {
      const int j = threadIdx.x + m * THREADS;
      results[m] = j < k ? posted[j] : RowResult{Real(0), Real(0)};
      if (j < pivot) norm2 += abs2(next_column[m]);
    }
    norm2 = warp.sum(norm2);
#pragma unroll
    for (int m = 0; m < ENTRIES; ++m) {
      const int j = threadIdx.x + m * THREADS;
      if (j < pivot) energy += real(conj(next_column[m]) * results[m].product);
      if (j == pivot) header.at_pivot = results[m], header.alpha = next_column[m];
    }
    energy = warp.sum(energy);
    if (warp.rank == 0) {
      header.norms[threadIdx.x / 32] = norm2;
      header.energies[threadIdx.x / 32] = energy;
    }
    __syncthreads();
    if (threadIdx.x == 0)
      header.step = Elimination<Scalar>(header.alpha, tree_sum<kWarps>(header.norms),
                                        tree_sum<kWarps>(header.energies), header.at_pivot.product,
                                        real(header.at_pivot.column));
    __syncthreads();

    if (int(threadIdx.x) < k) {
      const Elimination<Scalar> step = header.step;
#pragma unroll
      for (int m = 0; m < ENTRIES; ++m) {
        const int j = threadIdx.x + m * THREADS;
        if (j >= k) break;
        const EliminatedRow<Scalar> row =
            step.row(j == pivot, next_column[m], results[m].product, results[m].column);
        on_chip.v[j] = row.v;
        on_chip.w[j] = row.w;
        on_chip.x[j] = j < pivot - 1 ? row.column : Scalar(0);
        next_column[m] = row.column;
        if (crew.rank == recorder) out.record(k, j, step, row);
      }
    }
    recorder = recorder + 1 < crew.size ? recorder + 1 : 0;
    __syncthreads();
  }
  on_chip.unload(out, stop);
}
