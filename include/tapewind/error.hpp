#pragma once

#include <stdexcept>

namespace tapewind {

/// Everything that the library throws. The text names the operation, the values and the remedy. Any
/// function throws one for an undefined tensor where it needs a value, an axis out of range, or
/// shapes, types or devices that do not fit; comments name only the further cases.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The host or a GPU has no room, even after the library's caches were released. The text gives the
/// sizes asked for and in use. Tensors made before keep their values, so a program may catch it and
/// go on with a smaller batch.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace tapewind
