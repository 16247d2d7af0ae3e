// A pickle is a program for a stack machine, which may import and call anything. Here nothing is:
// containers are built, calls to the caller's known names are written down, and any other name is
// an error.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.hpp"

namespace tapewind::detail {

struct Pickled {
  enum class Kind {
    integer,     // `number`
    text,        // `text`, which may be bytes
    sequence,    // `items`: a list, tuple or set
    dictionary,  // `items`: keys and values in turn
    global,      // `text`, as in "torch.Size"
    call,        // `items`: the global, and the sequence of its arguments
    persistent,  // `items`: the id of something that is kept outside the pickle
    other,       // None, a bool, a float, or an integer past 64 bits
  };

  // Each is an error for another kind, or past the end.
  int64_t as_integer() const;
  const std::string& as_text() const;
  const std::string& as_global() const;
  const std::vector<Pickled*>& as_sequence() const;
  const Pickled& operator[](std::size_t index) const;

  Kind kind;
  int64_t number = 0;
  std::string text{};
  std::vector<Pickled*> items{};  // They may be shared, and form cycles.
};

struct Pickle {
  std::deque<Pickled> objects;
  const Pickled* root = nullptr;
};

// Reads up to the pickle's end, and no further.
Pickle read_pickle(SizedInput& input, bool (*is_known)(std::string_view global));

}  // namespace tapewind::detail
