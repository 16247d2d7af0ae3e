// A routine as a trace, in which `fused` can find loops. What depends on captured tensors alone has
// been worked out, and lies among the constants.
#pragma once

#include <map>
#include <string>

#include "compile/routine.hpp"
#include "fusion/trace/trace.hpp"

namespace tapewind::detail::c {

// All of one type are one input of the trace, so a loop's turns are alike whichever they read.
struct Constants {
  // Returns the position of its first element.
  int64_t add(const Value& value);

  std::vector<std::string> elements;         // As literals.
  std::map<std::string, int64_t> positions;  // By the bytes that were added.
};

struct Flat {
  // An input of the trace.
  struct Origin {
    std::optional<std::size_t> input;  // Of the function. If none, it is the constants.
    DType dtype;
  };
  struct Output {
    std::optional<Slot> slot;  // None if it is empty.
    TypeRef type;
    std::size_t offset;
  };

  explicit Flat(const Routine& routine);

  SignatureTable signatures;
  Trace trace;
  std::vector<std::uint64_t> arguments;
  std::vector<Origin> origins;
  std::map<DType, Constants> constants;
  std::vector<Output> outputs;  // Each is a view of a result, so it may be written over an input.
};

}  // namespace tapewind::detail::c
