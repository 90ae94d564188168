#define XL_LANES 2
#include "_simd/module.hpp"

XL_DEFINE_MODULE(baseline)
