#pragma once

namespace tapewind {

/// This thread records nothing while one lives.
class NoGrad {
 public:
  [[nodiscard]] NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();

 private:
  bool was_recording_;
};

}  // namespace tapewind
