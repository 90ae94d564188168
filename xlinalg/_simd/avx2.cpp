#define XL_LANES 4
#include "_simd/module.hpp"

XL_DEFINE_MODULE(avx2)
