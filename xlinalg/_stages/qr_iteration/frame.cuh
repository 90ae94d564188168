// Chases a long chain of bulges with one barrier a step, in a frame of registers that moves with
// it.
//
// The frame is the square of H under the chain. A thread holds each 3 x 3 block of its upper
// triangle, and applies one bulge's reflector from the left and another's from the right. Then the
// frame moves down the diagonal by one: a thread keeps four entries, and is mailed five. Those on
// the diagonal also make the next reflectors.
//
// The other warps hold the kWindowSteps columns ahead, as replay.cuh would. In step k, column k
// enters the frame, and its lanes take over the row that leaves. What these lines take in and give
// out lies in `corner`. It starts as the square of H ahead of the frame, and ends as that behind.
#pragma once
#include "_stages/balance/balance.cuh"
#include "_stages/qr_iteration/replay.cuh"

constexpr int kFrameBlocks = kBulges * (kBulges + 1) / 2;
// The diagonal has a warp to itself.
constexpr int kFirstLineThread = 32 + round_up(kFrameBlocks - kBulges, 32);
constexpr int kLaneLines = kWindowSteps * kLineLanes / (THREADS - kFirstLineThread);
static_assert(kLaneLines * (THREADS - kFirstLineThread) == kWindowSteps * kLineLanes);
static_assert(kBulges <= 32 && kWindowSteps <= THREADS / 32 * kWarpLines);

// What a step leaves for the next.
struct Mail {
  // For each block, its entries (2, 0), (2, 1), (0, 2), (1, 2) and (2, 2). Row -1 has just left.
  Scalar entries[5][kFrameBlocks + kBulges + 1];
  // Of each block on the diagonal, its reflector and the entry left of it. Whole reflectors side by
  // side would meet in the banks.
  Scalar taus[kBulges], firsts[kBulges], seconds[kBulges], betas[kBulges];

  XL_INLINE ChainReflector reflector(int i) const { return {taus[i], firsts[i], seconds[i]}; }
  XL_INLINE void post(int i, ChainReflector reflector, Scalar beta) {
    taus[i] = reflector.tau, firsts[i] = reflector.v1, seconds[i] = reflector.v2, betas[i] = beta;
  }

  // Blocks are numbered along the diagonals.
  static XL_INLINE int box(int i, int j) {
    return i < 0 ? kFrameBlocks + j + 1 : (j - i) * (2 * kBulges + 1 - (j - i)) / 2 + i;
  }
};

// All zeros before a sweep, since the frame starts above the matrix.
struct FrameState {
  Mail mail[2];
  Scalar kept[4][kFrameBlocks];  // Between windows.
};

struct SweepStage {
  FrameState state;
  Scalar corner[kWindowSteps][kWindowSteps + 1];  // Its columns count from -1.
  Scalar band[kWindowSteps][2];  // The subdiagonal and the diagonal behind the frame.
};

// Where there are fewer pairs of shifts than bulges, they repeat. A full chain costs hardly more
// than a short one, and the repeats save a sixth of the sweeps.
struct Chain {
  const ShiftPair* shifts;
  int pairs;
};

// The chain's way through the steps `fronts`. Outside the square `bounds`, H counts as zero.
class Window {
 public:
  XL_INLINE Window(SweepStage& stage, Matrix<Scalar> h, Span block, Range bounds, Range fronts,
                   Chain chain)
      : stage(stage), h(h), block(block), bounds(bounds), fronts(fronts), chain(chain) {
    int rest = threadIdx.x < 32 ? threadIdx.x : threadIdx.x - 32 + kBulges, diagonal = 0;
    is_diagonal = threadIdx.x < kBulges;
    has_block = is_diagonal | ((threadIdx.x >= 32) & (rest < kFrameBlocks));
    own_box = rest = has_block ? rest : 0;
#pragma unroll 1
    for (; rest >= kBulges - diagonal; ++diagonal) rest -= kBulges - diagonal;
    i = rest, j = rest + diagonal;
  }

  // The whole block calls, synced. `log` gets these steps' reflectors.
  XL_INLINE void chase(ChainReflector* log) {
    load();
    __syncthreads();
    const int steps = fronts.size();
#pragma unroll 1
    for (int k = 0; k < steps; ++k) {
      const Mail& in = stage.state.mail[k % 2];
      Mail& out = stage.state.mail[1 - k % 2];
      if (is_diagonal) move_block<true>(k, in, out, log);
      else if (has_block) move_block<false>(k, in, out, log);
      else if (has_lines) move_lines(k, in, out);
      __syncthreads();
    }
    store(steps);
  }

 private:
  static constexpr int kCornerShare = ceil_div(kWindowSteps * (kWindowSteps + 1), THREADS);
  SweepStage& stage;
  const Matrix<Scalar> h;
  const Span block;
  const Range bounds, fronts;
  const Chain chain;
  const ChainLane lane;
  const bool has_lines = threadIdx.x >= kFirstLineThread;
  const int first_line =
      ((int(threadIdx.x) - kFirstLineThread) / 32 * kWarpPacks + lane.pack) * kLaneLines;
  bool is_diagonal, has_block;
  int i, j, own_box;
  Scalar held[kHeld][kLaneLines];  // A block's thread keeps its four entries here.

  XL_INLINE bool is_inside(int row, int column) const {
    return bounds.contains(row) & bounds.contains(column);
  }
  // The bulge in the frame's last rows goes first.
  static XL_INLINE int slot(int place) { return log_slot(kBulges - 1 - place); }

  // Calls visit(s, row, column) for this thread's share of a Hessenberg square at (start, start).
  template <class Visit>
  XL_INLINE void share_corner(Visit visit) const {
#pragma unroll
    for (int s = 0; s < kCornerShare; ++s) {
      const unsigned k = s * THREADS + threadIdx.x;
      const int row = k / (kWindowSteps + 1), column = int(k % (kWindowSteps + 1)) - 1;
      if ((row < kWindowSteps) & (column + 1 >= row)) visit(s, row, column);
    }
  }

  XL_INLINE void load() {
    const int front = fronts.first;
    const auto entry = [&](bool wanted, int row, int column) {
      return wanted & is_inside(front + row, front + column) ? h(front + row, front + column)
                                                             : Scalar(0);
    };
    Scalar entries[kCornerShare] = {};
    share_corner([&](int s, int row, int column) { entries[s] = entry(true, row, column); });
#pragma unroll
    for (int e = 0; e < kHeld; ++e)
#pragma unroll
      for (int l = 0; l < kLaneLines; ++l)
        held[e][l] = conj(entry(has_lines, e - lane.lag(), first_line + l));
    share_corner([&](int s, int row, int column) { stage.corner[row][column + 1] = entries[s]; });
    if (has_block)
#pragma unroll
      for (int e = 0; e < 4; ++e) held[e][0] = stage.state.kept[e][own_box];
  }

  XL_INLINE void store(int steps) {
    const int top = fronts.first - kChainRows;
    if (has_block)
#pragma unroll
      for (int e = 0; e < 4; ++e) stage.state.kept[e][own_box] = held[e][0];
    if (has_lines) {
      take_row(steps - 1, stage.state.mail[0]);
#pragma unroll
      for (int l = 0; l < kLaneLines; ++l)
#pragma unroll
        for (int first = 0; first < kHeld; first += kPackLines) {
          const int row = top + first_line + l, column = fronts.end - lane.lag() + first;
          Pack<Scalar> pack;
#pragma unroll
          for (int e = 0; e < kPackLines; ++e) pack.at[e] = held[first + e][l];
          if (is_inside(row, column)) pack_at(&h(row, column)) = pack;
        }
    }
    share_corner([&](int, int row, int column) {
      const Scalar* const entry =
          column > row ? &stage.corner[row][column + 1] : &stage.band[row][column + 1 - row];
      if (is_inside(top + row, top + column)) h(top + row, top + column) = *entry;
    });
  }

  template <bool kDiagonal>
  XL_INLINE void move_block(int k, const Mail& in, Mail& out, ChainReflector* log) {
    const ChainReflector right = in.reflector(j);
    const ChainReflector left = kDiagonal ? right : in.reflector(i);
    const Triple top = right.on_row({held[0][0], held[1][0], in.entries[2][own_box]});
    const Triple middle = right.on_row({held[2][0], held[3][0], in.entries[3][own_box]});
    const Triple bottom =
        right.on_row({in.entries[0][own_box], in.entries[1][own_box], in.entries[4][own_box]});
    const Triple first = left.on_column({top.x, middle.x, bottom.x});
    const Triple second = left.on_column({top.y, middle.y, bottom.y});
    const Triple third = left.on_column({top.z, middle.z, bottom.z});
    held[0][0] = second.y, held[1][0] = third.y, held[2][0] = second.z, held[3][0] = third.z;
    const int above = Mail::box(i - 1, j);
    if constexpr (kDiagonal) {
      // The row under the block has one entry, which the bulge ahead has left.
      const Scalar last = *(i + 1 < kBulges ? &in.betas[i + 1] : &stage.corner[k][k]);
      const Triple below = right.on_last(last);
      const Triple head{first.y, first.z, below.x};
      Reflection next(head);
      out.entries[0][own_box] = below.y, out.entries[1][own_box] = below.z;
      out.entries[0][above] = second.x, out.entries[1][above] = third.x;
      *(i > 0 ? &out.entries[4][own_box - 1] : &stage.band[k][1]) = first.x;
      if (i == 0) stage.band[k][0] = in.betas[0];
      log[k * kBulges + slot(i)] = {right.tau, right.v1, right.v2};

      const int p = fronts.first + k + 1 - kChainRows + 3 * i;
      Scalar next_beta = next.beta;
      if (!next.holds | (p <= block.first) | (p >= block.last)) {
        next.reflector = {0, 0, 0}, next_beta = head.x;
        if ((p >= block.first) & (p < block.last)) {
          Scalar start[3][2] = {{second.y, third.y}, {second.z, third.z}, {0, below.z}};
          const ShiftPair& shifts = chain.shifts[(kBulges - 1 - i) % chain.pairs];
          next = Reflection::of_any(p == block.first ? shifts.first_column({start[0], 2}) : head);
          if (p > block.first) next_beta = next.beta;
        }
      }
      out.post(i, next.reflector, next_beta);
    } else {
      const int before = Mail::box(i, j - 1);
      out.entries[0][above] = second.x, out.entries[1][above] = third.x;
      out.entries[2][before] = first.y, out.entries[3][before] = first.z;
      out.entries[4][Mail::box(i - 1, j - 1)] = first.x;
    }
  }

  // The place in the frame of the first of this lane's bulges.
  XL_INLINE int first_place() const { return kBulges - lane.lag() / 3; }

  // The row that left the frame in step k.
  XL_INLINE void take_row(int k, const Mail& in) {
    const int box = Mail::box(-1, first_place());
#pragma unroll
    for (int l = 0; l < kLaneLines; ++l)
      if (first_line + l == k)
#pragma unroll
        for (int e = 0; e < kHeld; ++e)
          held[e][l] = in.entries[e % 3 == 2 ? 4 : e % 3][box + e / 3];
  }

  XL_INLINE void move_lines(int k, const Mail& in, Mail& out) {
    take_row(k - 1, in);
    Scalar passing[kLaneLines];
    const auto place = [&](int m) -> Scalar& {
      return stage.corner[smaller(k, m)][larger(k, m) + 1];
    };
    const auto as_row = [&](int m, Scalar entry) { return m >= k ? conj(entry) : entry; };
#pragma unroll
    for (int l = 0; l < kLaneLines; ++l)
      passing[l] = as_row(first_line + l, lane.is_last() ? place(first_line + l) : Scalar(0));
    lane.advance(held, passing, [&](int b) { return in.reflector(first_place() + b); });
#pragma unroll
    for (int l = 0; l < kLaneLines; ++l) {
      const int m = first_line + l;
      Scalar& finished = m == k ? out.entries[4][Mail::box(-1, kBulges - 1)] : place(m);
      if (lane.is_last()) finished = as_row(m, passing[l]);
      if (m == k)
#pragma unroll
        for (int e = 0; e < kHeld; ++e)
          out.entries[2 + e % 3][Mail::box(first_place() + e / 3, kBulges - 1)] = conj(held[e][l]);
    }
  }
};
