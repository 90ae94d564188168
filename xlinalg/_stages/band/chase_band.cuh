// Stage two: reduces a band to a real tridiagonal matrix by chasing bulges (band.cuh).
//
// In:  the band, in `triangles`.
// Out: d and e. Unless null, `reflectors` gets kBand entries for each, with tau for the leading 1.
// Who: a block of two warps for each station, all of which run at once.
// Scratch: `Shared`, and for each station the `Mail` that it receives.
//
// Sweep s clears column s below the subdiagonal, and chases the bulge down the band. Station k
// takes the k-th step of every sweep, on kBand rows. One warp holds their square on the diagonal in
// its registers, a row in each lane, and the other the square to its left, where the bulge is. From
// sweep to sweep both squares slide down the diagonal by one. So the band never goes back to
// memory: a station hands its reflector on, and its first row back.
#include "_stages/band/band.cuh"
#include "_stages/band/letter.cuh"

struct Mail {
  Mailbox reflector;
  Mailbox beta;     // what the next station's reflector left of its column
  Mailbox rows[2];  // the rest of its first row, with the diagonal entry in slot 0
};

// Vectors by their place in the squares.
struct Shared {
  Scalar previous[kBand], v[kBand], w[kBand], weights[kBand];
  Scalar first_column[kBand], first_row[kBand], last_row[kBand];
};

// Lane j gets the sum of conj(weight) row[j] over the lanes. Each exchange halves the columns.
template <int Columns = kBand, int First = 0>
XL_INLINE Scalar column_sums(Scalar weight, const Scalar (&row)[kBand]) {
  if constexpr (Columns == 1) {
    return conj(weight) * row[First];
  } else {
    constexpr int kHalf = Columns / 2;
    const Scalar low = column_sums<kHalf, First>(weight, row);
    const Scalar high = column_sums<kHalf, First + kHalf>(weight, row);
    const bool keeps_high = threadIdx.x & kHalf;
    return (keeps_high ? high : low) + swap_across(keeps_high ? low : high, kHalf);
  }
}

XL_INLINE Scalar row_times(const Scalar (&row)[kBand], const Scalar* reflector) {
  Scalar sums[4] = {row[0]};
#pragma unroll
  for (int j = 1; j < kBand; ++j) sums[j % 4] = multiply_add(row[j], reflector[j], sums[j % 4]);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// One of a station's warps. A row keeps its lane, and the new last row takes that of the first.
struct Station {
  Shared& shared;
  Mail* const mail;
  const int number;
  const Warp32 warp;
  Scalar row[kBand];
  int sweep = 0;

  XL_INLINE Station(Mail* mail, int number)
      : shared(*shared_memory<Shared>()), mail(mail), number(number) {}

  XL_INLINE int place() const { return (warp.rank - sweep) & (kBand - 1); }

  XL_INLINE void load(const Scalar* triangle, int n, int ld, bool has_diagonal) {
    const int first = 1 + number * kBand, i = first + warp.rank;
#pragma unroll
    for (int c = 0; c < kBand; ++c) {
      const int j = first + c - (has_diagonal ? 0 : kBand), low = smaller(i, j);
      const int high = larger(i, j);
      const bool exists = low >= 0 && high < n && high - low <= kBand;
      const Scalar entry = exists ? triangle[(n - 1LL - low) * ld + n - 1 - high] : Scalar(0);
      row[c] = i == j ? Scalar(real(entry)) : i > j ? conj(entry) : entry;
    }
  }

  // Finds the reflector, and returns the row's product with the previous station's.
  XL_INLINE Scalar make_reflector(bool receives, bool sends, Real* e, Scalar* kept) {
    Scalar previous = 0, beta = 0, product = 0;
    wait_until([&] {
      return (number == 0 || mail->reflector.look(warp.rank, sweep + 1, previous)) &
             (!receives || mail->beta.look(0, sweep, beta));
    });
    shared.previous[warp.rank] = previous;
    if (sweep > 0) row[kBand - 1] = place() == kBand - 1 ? beta : shared.first_column[place() + 1];
    warp.sync();
    if (number > 0) product = row_times(row, shared.previous) * shared.previous[0];
    const Scalar x = number > 0 ? row[0] - product : row[kBand - 1];
    const Reflector<Scalar> h =
        band_reflector(warp.broadcast(x, sweep % kBand), warp.sum(place() == 0 ? 0 : abs2(x)));
    const Scalar entry = place() == 0 ? h.tau : x * h.tail_scale;
    if (sends) mail[1].reflector.post(place(), entry, sweep + 1);
    if (warp.rank == 0 && number > 0) mail[-1].beta.post(0, h.beta, sweep + 1);
    if (warp.rank == 0 && number == 0) *e = h.beta;
    shared.v[place()] = entry;
    if (kept) kept[sweep * kBand + place()] = entry;
    return product;
  }

  XL_INLINE void reflect_bulge(Scalar product) {
    const bool is_first = place() == 0;
    const Scalar v = is_first ? Scalar(1) : shared.v[place()];
#pragma unroll
    for (int j = 1; j < kBand; ++j)
      row[j] = multiply_add(-product, conj(shared.previous[j]), row[j]);
    if (is_first) {
#pragma unroll
      for (int j = 1; j < kBand; ++j) shared.first_row[j] = row[j], row[j] = 0;
    }
    warp.sync();
    const Scalar first = warp.rank > 0 ? shared.first_row[warp.rank] : Scalar(0);
    const Scalar weight = -conj(shared.v[0]) * (first + column_sums(v, row));
    if (warp.rank > 0) mail[-1].rows[sweep % 2].post(warp.rank, first + weight, sweep + 1);
    shared.weights[warp.rank] = weight;
    warp.sync();
    const Scalar factor = is_first ? Scalar(0) : v;
#pragma unroll
    for (int j = 1; j < kBand; ++j) row[j - 1] = multiply_add(factor, shared.weights[j], row[j]);
  }

  XL_INLINE void extend_diagonal(bool receives) {
    Scalar entry = 0;
    if (receives)
      wait_until([&] { return mail->rows[(sweep - 1) % 2].look(warp.rank, sweep, entry); });
    shared.last_row[(warp.rank - 1) & (kBand - 1)] = entry;
    warp.sync();
    if (place() == kBand - 1) {
#pragma unroll
      for (int j = 0; j < kBand - 1; ++j) row[j] = shared.last_row[j];
    }
    row[kBand - 1] = conj(shared.last_row[place()]);
  }

  XL_INLINE void reflect_diagonal(Real* d) {
    const Scalar tau = shared.v[0], v = place() == 0 ? Scalar(1) : shared.v[place()];
    const Scalar product = row_times(row, shared.v);
    const Scalar w = tau * product - v * (abs2(tau) * warp.sum(real(conj(v) * product)) / 2);
    shared.w[place()] = w;
    warp.sync();
    const Scalar first = multiply_add(-v, conj(shared.w[0]), row[0] - w);
    shared.first_column[place()] = first;
    if (place() == 0 && number > 0) mail[-1].rows[sweep % 2].post(0, real(first), sweep + 1);
    if (place() == 0 && number == 0) *d = real(first);
#pragma unroll
    for (int j = 1; j < kBand; ++j)
      row[j - 1] = multiply_add(-v, conj(shared.w[j]), multiply_add(-w, conj(shared.v[j]), row[j]));
  }
};

XL_KERNEL(64, BLOCKS)
chase_band(const Scalar* triangles, int n, int ld, long long batch, Real* d, Real* e,
           Scalar* reflectors, Mail* mail) {
  const int stations = stations_of(n), number = blockIdx.x % stations;
  const int sweeps = sweeps_of(n, number);
  const bool has_diagonal = threadIdx.x >= 32;
#pragma unroll 1
  for (long long matrix = blockIdx.x / stations; matrix < batch; matrix += gridDim.x / stations) {
    const Scalar* const triangle = triangles + matrix * n * ld;
    Scalar* const kept =
        reflectors ? reflectors + first_group(matrix, n, number) * kGroup * kBand : nullptr;
    Station station(mail + matrix * stations + number, number);
    station.load(triangle, n, ld, has_diagonal);
    if (number + threadIdx.x == 0) d[matrix * n + n - 1] = real(triangle[(n - 1LL) * (ld + 1)]);
#pragma unroll 1
    for (int& sweep = station.sweep; sweep < sweeps; ++sweep) {
      // The next station has kBand fewer sweeps.
      const bool sends = sweep < sweeps - kBand, receives = sweep > 0 && sweep <= sweeps - kBand;
      const long long at = matrix * n + n - 2 - sweep;
      Scalar product = 0;
      if (!has_diagonal) product = station.make_reflector(receives, sends, e + at, kept);
      else if (sweep > 0) station.extend_diagonal(receives);
      __syncthreads();
      if (has_diagonal) station.reflect_diagonal(d + at);
      else if (number > 0) station.reflect_bulge(product);
      __syncthreads();
    }
  }
}
