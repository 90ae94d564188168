// Reduction to tridiagonal form in panels, for matrices too large for the chip (xHETRD).
//
// In:  see reduction.cuh.
// Out: the steps down to a leading block of order `stop`. order - stop and `width` are multiples of
//      four, and width <= 32.
// Who: a crew per matrix, whose warps each keep the same tiles (tiles.cuh) throughout. A step reads
//      the triangle once and costs two crew barriers; it is written once in `width` steps. All sums
//      run in a fixed order.
// Scratch: `scratch_stride` scalars a matrix, see Panel. In shared memory `Header`, and then a
//      block's first `cached` tiles, which are those that stay longest.
#include "_backends/gpu/core/crew.cuh"
#include "_stages/tridiagonalize/reduction.cuh"
#include "_stages/tridiagonalize/tiles.cuh"

constexpr int kWarps = THREADS / 32, kPack = Pack<Scalar>::kSize;
constexpr int kMostSegments = 8;

// What brings a row of A x, and of the pivot column, up to date with one finished step.
struct Correction {
  Scalar product_v, product_w, column_v, column_w;
};
struct Header {
  Correction corrections[32];
  Elimination<Scalar> step;
  Complex<Real> warp_sums[kWarps];
};
static_assert(sizeof(Header) <= HEADER_BYTES, "the launcher's count is out of date");

struct Panel {
  const Crew& crew;
  const int ld, width, cached;  // ld is a multiple of the tile
  Scalar* const x;
  Scalar* const column = x + ld;  // the pivot column, as the panel found it
  Scalar* const v = column + ld;  // a column for each of the panel's finished steps
  Scalar* const w = v + width * ld;
  Scalar* const partial = w + width * ld;           // a vector for each tile column
  Scalar* const dots = partial + ld / kTile * ld;   // v_j^H x and w_j^H x over each segment of rows
  Scalar* const alpha = dots + 64 * kMostSegments;  // two, used in turn
  // Each block's shares of x^H A x and x^H x, as the parts of one number.
  Complex<Real>* const block_sums = reinterpret_cast<Complex<Real>*>(alpha + kTile);
  Scalar* const tiles = alpha + kTile + round_up(2 * crew.size, kTile);
  Header& header = *shared_memory<Header>();

  // Calls visit(tile) for this warp's tiles in a leading block. Passes that alternate in direction
  // start on what the one before left in the cache.
  template <class Visit>
  XL_INLINE void for_each_tile(int order, bool backward, Visit visit) const {
    const int warp = threadIdx.x / 32;
    const int turns = ceil_div(tiles_in(order) - crew.rank - warp * crew.size, kWarps * crew.size);
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn) {
      const int slot = warp + (backward ? turns - 1 - turn : turn) * kWarps;
      const int number = crew.rank + slot * crew.size;
      Scalar* const on_chip =
          shared_memory<Scalar>() + HEADER_BYTES / sizeof(Scalar) + slot * kTile * kTile;
      visit(Tile<Scalar>(number, slot < cached ? on_chip : tiles + 1LL * number * kTile * kTile));
    }
  }

  XL_INLINE void load(const Reduction& in, int order) const {
    for_each_tile(order, false, [&](const Tile<Scalar>& tile) {
      tile.for_each([&](Scalar& entry, int i, int j) {
        entry = larger(i, j) < order ? in.scaled(in.source(i, j)) : Scalar(0);
      });
    });
    const int last = order - 1;
    for (int i = crew.thread(); i < ld; i += crew.threads()) {
      const Scalar entry = i < order ? in.scaled(in.source(i, last)) : Scalar(0);
      x[i] = i < last - 1 ? entry : Scalar(0);
      if (i == last - 1) alpha[last % 2] = entry;
      if (i == last) in.record_diagonal(last, entry);
    }
    // Whole tiles are updated, so V and W must be finite beyond the rows that are written.
    for (int i = crew.thread(); i < 2 * width * ld; i += crew.threads()) v[i] = Real(0);
  }

  static XL_INLINE int segments_in(int k) {
    return smaller(kMostSegments, ceil_div(k, 128 * kPack));
  }

  // The first half of step k: everything that is linear in x.
  XL_INLINE void multiply(int k, int finished) const {
    const Warp32 warp;
    const int pivot = k - 1, segments = segments_in(k);
    // The last warps have the fewest tiles.
    const int first_task = (kWarps - 1 - threadIdx.x / 32) * crew.size + crew.rank;
    for (int task = first_task; task < finished * segments; task += kWarps * crew.size)
      multiply_factors(task / segments, task % segments, segments, k);

    Real energy = 0, norm2 = 0;
    for_each_tile(k, k % 2, [&](const Tile<Scalar>& tile) {
      const bool has_pivot = pivot < tile.column + kTile;
      const Scalar entry = has_pivot ? tile.at(warp.rank, pivot - tile.column) : Scalar(0);
      tile.multiply(x, partial, ld, energy, norm2);
      if (has_pivot) column[tile.row + warp.rank] = entry;
    });
    const Complex<Real> sums = warp.sum(Complex<Real>(energy, norm2));
    if (warp.rank == 0) header.warp_sums[threadIdx.x / 32] = sums;
    __syncthreads();
    if (threadIdx.x == 0) block_sums[crew.rank] = tree_sum<kWarps>(header.warp_sums);
  }

  XL_INLINE void multiply_factors(int j, int segment, int segments, int k) const {
    const Warp32 warp;
    Scalar v_dot = Real(0), w_dot = Real(0);
#pragma unroll 1
    for (int first = (segment * 128 + warp.rank) * kPack; first < k;
         first += segments * 128 * kPack) {
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        const int i = first + part * 32 * kPack;
        Pack<Scalar> vs = {}, ws = {}, xs = {};
        if (i < k) vs = pack_at(v + j * ld + i), ws = pack_at(w + j * ld + i), xs = pack_at(x + i);
#pragma unroll
        for (int e = 0; e < kPack; ++e) {
          v_dot = multiply_add(conj(vs.at[e]), xs.at[e], v_dot);
          w_dot = multiply_add(conj(ws.at[e]), xs.at[e], w_dot);
        }
      }
    }
    v_dot = warp.sum(v_dot), w_dot = warp.sum(w_dot);
    if (warp.rank < 2) dots[segment * 64 + warp.rank * 32 + j] = warp.rank == 0 ? v_dot : w_dot;
  }

  // Sums entries first, first + step, ... below `end` of a strided vector, with N loads in flight.
  template <int N, class T>
  static XL_INLINE T strided_sum(const T* entries, int stride, int first, int step, int end) {
    T sum = Real(0);
#pragma unroll 1
    do {
      T batch[N];
#pragma unroll
      for (int i = 0; i < N; ++i, first += step)
        batch[i] = first < end ? entries[first * stride] : T(0);
      sum += tree_sum<N>(batch);
    } while (first < end);
    return sum;
  }

  // One warp works out the corrections and the step's scalars, from the pivot row.
  XL_INLINE void eliminate(int k, int finished) const {
    const Warp32 warp;
    const int pivot = k - 1, j = warp.rank, segments = segments_in(k);
    const bool has_step = j < finished;
    const Scalar pivot_entry = alpha[k % 2], stale_diagonal = column[pivot];
    const Scalar v_pivot = has_step ? v[j * ld + pivot] : Scalar(0);
    const Scalar w_pivot = has_step ? w[j * ld + pivot] : Scalar(0);
    Scalar v_dot = Real(0), w_dot = Real(0), product = Real(0);
    Complex<Real> sums = Real(0);
    // One loop for all, so that the loads are in flight together.
    const int parts = larger(segments, ceil_div(larger(ceil_div(k, kTile), crew.size), 32));
#pragma unroll 1
    for (int first = 0; first < parts; first += 4) {
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        const int segment = first + part, i = 32 * segment + warp.rank;
        const bool has_dots = has_step && segment < segments;
        v_dot += has_dots ? dots[segment * 64 + j] : Scalar(0);
        w_dot += has_dots ? dots[segment * 64 + 32 + j] : Scalar(0);
        product += i * kTile < k ? partial[i * ld + pivot] : Scalar(0);
        sums += i < crew.size ? block_sums[i] : Complex<Real>(0);
      }
    }
    header.corrections[j] = {-w_dot, -v_dot, -conj(w_pivot), -conj(v_pivot)};
    product = warp.sum(product - v_pivot * w_dot - w_pivot * v_dot);
    sums = warp.sum(sums - 2 * real(conj(v_dot) * w_dot));
    const Real diagonal = real(stale_diagonal) - 2 * warp.sum(real(v_pivot * conj(w_pivot)));
    const Elimination<Scalar> step(pivot_entry, sums.im, sums.re, product, diagonal);
    if (warp.rank == 0) header.step = step;
  }

  // The second half of step k: v, w and the next x, each block for its own rows.
  XL_INLINE void finish(int k, int finished, const Reduction& out) const {
    constexpr int kBatch = sizeof(Scalar) == 16 ? 4 : 8;
    const Warp32 warp;
    const int pivot = k - 1, share = round_up(ceil_div(k, crew.size), 8);
    const int begin = crew.rank * share, end = smaller(k, begin + share);
    if (begin >= end) return;
    if (threadIdx.x / 32 == kWarps - 1) eliminate(k, finished);
    // Spare threads split each row's sums. A warp's lanes run along rows first.
    int shift = 0;
    while (shift < 3 && share << (shift + 1) <= THREADS) ++shift;
    const int slices = 1 << shift, warp_rows = 32 >> shift, slice = warp.rank >> (5 - shift);

    for (int first = begin; first < end; first += kWarps * warp_rows) {
      const int i = first + threadIdx.x / 32 * warp_rows + (warp.rank & (warp_rows - 1));
      const bool has_row = i < end, leads = has_row && slice == 0;
      Scalar vs[kBatch], ws[kBatch];
      const auto fetch_factors = [&](int first_j) {
#pragma unroll
        for (int b = 0; b < kBatch; ++b) {
          const int j = first_j + b * slices;
          vs[b] = has_row && j < finished ? v[j * ld + i] : Scalar(0);
          ws[b] = has_row && j < finished ? w[j * ld + i] : Scalar(0);
        }
      };
      fetch_factors(slice);
      const Scalar x_row = leads ? x[i] : Scalar(0);
      Scalar column_row = leads ? column[i] : Scalar(0);
      const int partials = has_row ? ceil_div(k, kTile) : 0;
      Scalar product = strided_sum<2 * kBatch>(partial + i, ld, slice, slices, partials);
      // The loads above are under way while the last warp works out the corrections.
      if (first == begin) __syncthreads();
#pragma unroll 1
      for (int first_j = slice; first_j < finished && has_row; first_j += kBatch * slices) {
#pragma unroll
        for (int b = 0; b < kBatch; ++b) {
          if (first_j + b * slices >= finished) break;
          const Correction by = header.corrections[first_j + b * slices];
          product = multiply_add(vs[b], by.product_v, multiply_add(ws[b], by.product_w, product));
          column_row =
              multiply_add(vs[b], by.column_v, multiply_add(ws[b], by.column_w, column_row));
        }
        fetch_factors(first_j + kBatch * slices);
      }
      for (int bit = warp_rows; bit < 32; bit *= 2) {
        product += swap_across(product, bit);
        column_row += swap_across(column_row, bit);
      }
      if (!leads) continue;
      const Elimination<Scalar> step = header.step;
      const EliminatedRow<Scalar> row = step.row(i == pivot, x_row, product, column_row);
      v[finished * ld + i] = row.v;
      w[finished * ld + i] = row.w;
      x[i] = i < pivot - 1 ? row.column : Scalar(0);
      if (i == pivot - 1) alpha[pivot % 2] = row.column;
      out.record(k, i, step, row);
    }
  }
};

XL_KERNEL(THREADS, 1)
reduce_panels(REDUCTION_PARAMETERS, int stop, const Real* peaks, int shares, int crew_size,
              unsigned* barriers, int width, int cached, Scalar* scratch,
              long long scratch_stride) {
  Crew crew(crew_size, barriers);
  Reduction out(crew.problem, REDUCTION_ARGUMENTS);
  out.adopt_survey(peaks + crew.problem * shares, shares, crew.thread() == 0);
  const Panel panel{crew, round_up(order, kTile), width, cached,
                    scratch + crew.problem * scratch_stride};
  panel.load(out, order);
  crew.sync();

  for (int top = order; top > stop; top -= width) {
    const int bottom = larger(top - width, stop);
    for (int k = top - 1; k >= bottom; --k) {
      panel.multiply(k, top - 1 - k);
      crew.sync();
      panel.finish(k, top - 1 - k, out);
      crew.sync();
    }
    panel.for_each_tile(bottom, false, [&](const Tile<Scalar>& tile) {
      tile.update(panel.v, panel.w, panel.ld, top - bottom);
    });
    Warp32().sync();
  }
  panel.for_each_tile(stop, false, [&](const Tile<Scalar>& tile) {
    tile.for_each([&](Scalar& entry, int i, int j) {
      if (i <= j && j < stop) out.leave(i, j, entry);
    });
  });
}
