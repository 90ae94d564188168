// What became of a matrix. The values are those of `Status` in _core/status.py.
#pragma once

using Status = unsigned char;
constexpr Status kSolved = 0;
constexpr Status kNotFinite = 1;
constexpr Status kNotConverged = 2;
constexpr Status kNotPositiveDefinite = 3;
constexpr Status kOverflowed = 4;
constexpr Status kInconsistent = 5;
constexpr Status kNotSeparated = 6;
constexpr Status kNotReal = 8;
constexpr Status kSingular = 9;
