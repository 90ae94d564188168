// A schedule's launches, ready for the driver. Replaying them needs no Python.
//
// The driver's functions come as addresses, so that building needs nothing of CUDA.
#pragma once
#include <cstdint>
#include <vector>

namespace {

using Word = std::uint64_t;

// In the order of `DRIVER_FUNCTIONS` in _backends/gpu/recording.py. Each returns zero on success.
struct Driver {
  int (*launch)(Word function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned,
                unsigned, unsigned shared_bytes, Word stream, Word** arguments, void* extra);
  int (*launch_cooperative)(Word function, unsigned x, unsigned y, unsigned z, unsigned threads,
                            unsigned, unsigned, unsigned shared_bytes, Word stream,
                            Word** arguments);
  int (*wait)(Word stream);
  int (*current_context)(Word* context);
  int (*push_context)(Word context);
  int (*pop_context)(Word* context);
};

// In a recording, each is followed by its arguments.
struct Launch {
  Word function, x, y, z, threads, shared_bytes, is_cooperative, argument_count;
};

// An offset from one of the sources, which are zero, the workspace, and the caller's arrays.
struct Argument {
  Word source, offset;
};

struct Recording {
  Driver driver;
  Word context, workspace_bytes, source_count;
  std::vector<Word> words;

  // Returns the driver's status. A kernel that takes 32 bits reads the lower half of a word.
  int replay(Word stream, const Word* sources) const {
    return in_context([&] {
      std::vector<Word> values;
      std::vector<Word*> places;
      for (const Word* next = words.data(); next != words.data() + words.size();) {
        const Launch& launch = *reinterpret_cast<const Launch*>(next);
        const Argument* const arguments = reinterpret_cast<const Argument*>(&launch + 1);
        values.resize(launch.argument_count);
        places.resize(launch.argument_count);
        for (Word k = 0; k < launch.argument_count; ++k) {
          values[k] = sources[arguments[k].source] + arguments[k].offset;
          places[k] = &values[k];
        }
        if (const int status = queue(launch, stream, places.data())) return status;
        next = reinterpret_cast<const Word*>(arguments + launch.argument_count);
      }
      return 0;
    });
  }

  int wait(Word stream) const {
    return in_context([&] { return driver.wait(stream); });
  }

 private:
  int queue(const Launch& l, Word stream, Word** arguments) const {
    if (l.is_cooperative)
      return driver.launch_cooperative(l.function, l.x, l.y, l.z, l.threads, 1, 1, l.shared_bytes,
                                       stream, arguments);
    return driver.launch(l.function, l.x, l.y, l.z, l.threads, 1, 1, l.shared_bytes, stream,
                         arguments, nullptr);
  }

  // A thread of autograd or XLA may not have made any context current yet.
  template <class Work>
  int in_context(Work work) const {
    Word current = 0;
    if (const int status = driver.current_context(&current)) return status;
    if (current == context) return work();
    if (const int status = driver.push_context(context)) return status;
    const int status = work();
    driver.pop_context(&current);
    return status;
  }
};

}  // namespace
