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

  // Rounds take turns between two sets of boxes, which start out cleared. No block may post in
  // round r + 2 before all have finished reading round r.
  XL_INLINE Mailboxes(Word* both_sets, int boxes, int round)
      : words(both_sets + round % 2 * kWords * boxes), count(boxes), stamp(~round >> 1 & 1) {}

  XL_INLINE void post(int box, Message message) const {
    const Parts parts{message};
#pragma unroll
    for (int w = 0; w < kWords; ++w) words[w * count + box] = (parts.words[w] & ~Word(1)) | stamp;
  }

  // Reads boxes first, first + spacing, ... as far as they lie below `end`; the rest give zeros.
  template <int N>
  XL_INLINE void collect(int first, int spacing, int end, Message (&messages)[N]) const {
    Parts parts[N];
    for (;;) {
      Word missing = 0;
#pragma unroll
      for (int i = 0; i < N; ++i)
#pragma unroll
        for (int w = 0; w < kWords; ++w) {
          const int box = first + i * spacing;
          parts[i].words[w] = (box < end ? words[w * count + box] : stamp) ^ stamp;
          missing |= parts[i].words[w];
        }
      if (!(missing & 1)) break;
      pause_spinning();
    }
#pragma unroll
    for (int i = 0; i < N; ++i) messages[i] = parts[i].message;
  }
};
