// Hands a few scalars from one block to others without a barrier, in one trip through the cache.
//
// A message is cut into 64-bit words, and the lowest bit of each, the last bit of a mantissa, is
// given up for a stamp. Readers wait until every word bears the stamp that they expect.
#pragma once
#include "core/scalar.cuh"

template <class Message>
struct Mailboxes {
  using Word = unsigned long long;
  static constexpr int kWords = sizeof(Message) / sizeof(Word);
  union Parts {
    Message message;
    Word words[kWords];
  };
  volatile Word* words;  // word w of box i is at w * count + i
  int count;
  Word stamp;
  int mode;

  // Rounds take turns between two sets of boxes, which start out cleared. No block may post in
  // round r + 2 before all have finished reading round r.
  XL_INLINE Mailboxes(Word* both_sets, int boxes, int round, int mode)
      : words(both_sets + round % 2 * kWords * boxes), count(boxes), stamp(~round >> 1 & 1), mode(mode) {}
  XL_INLINE Word get(int i) const {
#ifdef __CUDA_ARCH__
    Word value;
    if (mode == 6) asm volatile("ld.global.cg.u64 %0, [%1];" : "=l"(value) : "l"(words + i) : "memory");
    else asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(words + i) : "memory");
    return value;
#else
    return words[i];
#endif
  }

  XL_INLINE void post(int box, Message message) const {
    if (mode == 1) { ((Message*)words)[box] = message; return; }
    const Parts parts{message};
#pragma unroll
    for (int w = 0; w < kWords; ++w) ((Word*)words)[w * count + box] = (parts.words[w] & ~Word(1)) | stamp;
  }

  // Reads boxes first, first + spacing, ... as far as they lie below `end`; the rest give zeros.
  template <int N>
  XL_INLINE void collect(int first, int spacing, int end, Message (&messages)[N]) const {
    if (mode == 1) {
#pragma unroll
      for (int i = 0; i < N; ++i) messages[i] = first + i * spacing < end ? ((Message*)words)[first + i * spacing] : Message{};
      return;
    }
    Parts parts[N];
    for (;;) {
      Word missing = 0;
#pragma unroll
      for (int i = 0; i < N; ++i)
#pragma unroll
        for (int w = 0; w < kWords; ++w) {
          const int box = first + i * spacing;
          parts[i].words[w] = (box < end ? get(w * count + box) : stamp) ^ stamp;
          missing |= parts[i].words[w];
        }
      if (!(missing & 1) || mode == 4) break;
      pause_spinning();
    }
#pragma unroll
    for (int i = 0; i < N; ++i) messages[i] = parts[i].message;
  }
};
