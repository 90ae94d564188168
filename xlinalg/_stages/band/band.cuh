// What the two stages of the reduction share.
//
// Stage one works on a row-major copy of the lower triangle, and shrinks its leading block by
// kBand rows at a time. Stage two counts rows and columns from the far end: its row i is the
// matrix's row n - 1 - i.
#pragma once
#include "_backends/gpu/core/householder.cuh"
#include "_backends/gpu/core/pack.cuh"

// The entries on each side of the diagonal. A warp has a lane for each.
constexpr int kBand = 32;

// For each matrix, stage one keeps these blocks of kBand vectors of length `ld`. The panel's
// reflectors multiply to I - V Y^H, and the leading block loses Y W^H + W Y^H.
enum PanelPart { kY, kW, kYAgain, kV, kPanelParts };

template <class T>
XL_INLINE T* panel_part(T* panels, long long matrix, int ld, PanelPart part) {
  return panels + (matrix * kPanelParts + part) * kBand * ld;
}

// Stage two's reflector (k, s), of station k in sweep s, starts in row 1 + s + k kBand. A group is
// kGroup successive ones of a station.
constexpr int kGroup = 8, kGroupRows = kBand + kGroup;

XL_INLINE int stations_of(int n) { return ceil_div(n - 1, kBand); }
XL_INLINE int sweeps_of(int n, int station) { return n - 1 - station * kBand; }
XL_INLINE int groups_before(int n, int station) {
  return station * ceil_div(n - 1, kGroup) - station * (station - 1) / 2 * (kBand / kGroup);
}
XL_INLINE long long first_group(long long matrix, int n, int station) {
  return matrix * groups_before(n, stations_of(n)) + groups_before(n, station);
}

// The matrix is scaled to order one, so a column this small is far below rounding error. Its
// products with other columns may have underflowed.
XL_INLINE Reflector<Scalar> band_reflector(Scalar head, Real tail_squares) {
  const bool negligible = tail_squares + abs2(head) < kSafeSquare<Real> / Limits<Real>::eps;
  return make_reflector(negligible ? Scalar(0) : head, negligible ? 0 : tail_squares);
}
