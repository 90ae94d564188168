// A scalar on its way from one block to another, which runs at the same time.
//
// Each word holds 32 bits of the scalar and a stamp. So neither side needs a fence, and a letter
// takes one trip through the L2 cache where a barrier takes three. Stamps are above zero, and an
// earlier launch has cleared the letters.
#pragma once
#include "_backends/gpu/core/scalar.cuh"

constexpr int kLetterWords = sizeof(Scalar) / 4;

union LetterContents {
  Scalar scalar;
  unsigned bits[kLetterWords];
};

// A row of letters, one for each lane of a warp.
struct Mailbox {
  unsigned long long words[kLetterWords][32];

  XL_INLINE void post(int slot, Scalar value, unsigned stamp) volatile {
    const LetterContents contents{value};
#pragma unroll
    for (int i = 0; i < kLetterWords; ++i)
      words[i][slot] = static_cast<unsigned long long>(stamp) << 32 | contents.bits[i];
  }

  // Whether the letter has come. Only then is `value` of use.
  XL_INLINE bool look(int slot, unsigned stamp, Scalar& value) const volatile {
    LetterContents contents;
    bool has_come = true;
#pragma unroll
    for (int i = 0; i < kLetterWords; ++i) {
      const unsigned long long word = words[i][slot];
      contents.bits[i] = unsigned(word);
      has_come &= unsigned(word >> 32) == stamp;
    }
    value = contents.scalar;
    return has_come;
  }
};

template <class Look>
XL_INLINE void wait_until(Look has_come) {
  while (!has_come()) pause_spinning();
}
