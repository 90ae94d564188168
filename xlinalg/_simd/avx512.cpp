#define XL_LANES 8
#include "_simd/module.hpp"

XL_DEFINE_MODULE(avx512)
