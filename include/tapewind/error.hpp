#pragma once

#include <stdexcept>

namespace tapewind {

/// Everything that the library throws. The text names the operation, the values and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tapewind
