// What a kernel is handed, and how a group of matrices gets into the lanes and out again.
#pragma once
#include <algorithm>
#include <cfloat>
#include <cstring>
#include <stdexcept>

#include "_backends/cpu/simd/matrix.hpp"
#include "_backends/gpu/core/status.cuh"

struct Bytes {
  char* start;
  std::ptrdiff_t length;
};

// The arrays are C-contiguous, and empty where the call has none.
struct Job {
  bool is_single;
  int m, n;
  int options[4];
  Bytes operands[2], outputs[3], status;

  std::ptrdiff_t batch() const { return status.length; }
  // Of the arrays' dtype.
  double eps() const { return is_single ? FLT_EPSILON : DBL_EPSILON; }
  double largest() const { return is_single ? FLT_MAX : DBL_MAX; }
};

// The matrices from `first` on. Lanes past the stack's end repeat its last matrix.
struct Group {
  std::ptrdiff_t first, batch;

  XL_INLINE std::ptrdiff_t matrix(int lane) const { return std::min(first + lane, batch - 1); }
};

// One of a job's arrays, with so many entries of type T for each matrix.
template <class T>
class Stack {
 public:
  // A shared stack has one matrix, which every lane reads.
  Stack(const Job& job, Bytes bytes, std::ptrdiff_t entries, bool is_shared = false)
      : start(bytes.start), is_single(job.is_single) {
    const std::ptrdiff_t each = entries * kParts * (is_single ? 4 : 8);
    if (bytes.length != each * (is_shared ? 1 : job.batch()))
      throw std::invalid_argument("an array's size does not fit the job");
    step = is_shared ? 0 : each;
  }

  XL_INLINE void move_to(Group group) {
    XL_EACH_LANE(lane) matrices[lane] = start + step * group.matrix(lane);
  }

  XL_INLINE T load(int index) const {
    if constexpr (kIsComplex<T>) return {load_part(2 * index), load_part(2 * index + 1)};
    else return load_part(index);
  }

  // Entries index, index + stride, and so on, from one lane of x.
  XL_INLINE void store(int lane, int index, int stride, const T* x, int count) const {
    if (is_single) store_as<float>(lane, index, stride, x, count);
    else store_as<double>(lane, index, stride, x, count);
  }

  // Entries of one matrix from `index` on, side by side in the lanes of x[0], x[1] and so on.
  XL_INLINE void load_across(int lane, int index, T* x, int count) const {
    for_each_part(lane, index, x, count, [](auto stored, char* place, Real& to, int k) {
      std::memcpy(&stored, place, sizeof stored);
      to[k] = stored;
    });
  }
  XL_INLINE void store_across(int lane, int index, T* x, int count) const {
    for_each_part(lane, index, x, count, [](auto stored, char* place, const Real& from, int k) {
      stored = from[k];
      std::memcpy(place, &stored, sizeof stored);
    });
  }

 private:
  static constexpr int kParts = kIsComplex<T> ? 2 : 1;
  char* const start;
  const bool is_single;
  std::ptrdiff_t step;
  char* matrices[kLanes];

  template <class Copy>
  XL_INLINE void for_each_part(int lane, int index, T* x, unsigned count, Copy copy) const {
    const auto as = [&](auto stored) {
      char* place = matrices[lane] + index * kParts * sizeof stored;
      for (unsigned k = 0; k < count; ++k, place += kParts * sizeof stored)
        if constexpr (kIsComplex<T>) {
          copy(stored, place, x[k / kLanes].re, k % kLanes);
          copy(stored, place + sizeof stored, x[k / kLanes].im, k % kLanes);
        } else copy(stored, place, x[k / kLanes], k % kLanes);
    };
    is_single ? as(float{}) : as(double{});
  }

  XL_INLINE Real load_part(int index) const {
    return is_single ? load_as<float>(index) : load_as<double>(index);
  }

  // By memcpy, since NumPy's arrays need not be aligned.
  template <class Stored>
  XL_INLINE Real load_as(std::ptrdiff_t index) const {
    Real x{};
    XL_UNROLLED XL_EACH_LANE(lane) {
      Stored part;
      std::memcpy(&part, matrices[lane] + index * sizeof part, sizeof part);
      x[lane] = part;
    }
    return x;
  }

  template <class Stored>
  XL_INLINE void store_as(int lane, std::ptrdiff_t index, std::ptrdiff_t stride, const T* x,
                          int count) const {
    char* place = matrices[lane] + index * kParts * sizeof(Stored);
    // Adding zero drops a zero's sign, which the other lanes may have changed.
    const auto put = [&](int part, const Real& from) {
      const Stored stored = from[lane] + 0.0;
      std::memcpy(place + part * sizeof stored, &stored, sizeof stored);
    };
    for (int k = 0; k < count; ++k, place += stride * kParts * sizeof(Stored))
      if constexpr (kIsComplex<T>) put(0, x[k].re), put(1, x[k].im);
      else put(0, x[k]);
  }
};

// The first failure of each lane.
class Statuses {
 public:
  XL_INLINE void require(Mask holds, Status otherwise) {
    codes |= ~(holds | failed) & std::uint64_t(otherwise);
    failed |= ~holds;
  }

  XL_INLINE Mask sound() const { return ~failed; }

  // Returns whether any lane has failed.
  XL_INLINE bool store(const Job& job, Group group) const {
    XL_EACH_LANE(lane) job.status.start[group.matrix(lane)] = char(codes[lane]);
    return any(failed);
  }

 private:
  Mask codes{}, failed{};
};

// Runs a solver, made from the job, on every group. Returns whether any matrix has failed.
template <class Solver>
bool solve_groups(const Job& job) {
  Solver solver(job);
  bool failed = false;
  for (Group group{0, job.batch()}; group.first < group.batch; group.first += kLanes)
    failed |= solver.solve(group).store(job, group);
  return failed;
}
