#pragma once

namespace tapewind {

/// This thread records nothing while one lives, so results need no gradient and keep no history.
/// Give it a name: `const tw::NoGrad no_grad;`.
class NoGrad {
 public:
  [[nodiscard]] NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();

 private:
  bool was_recording_;
};

/// Records again inside a `NoGrad`, while it lives.
class EnableGrad {
 public:
  [[nodiscard]] EnableGrad();
  EnableGrad(const EnableGrad&) = delete;
  EnableGrad& operator=(const EnableGrad&) = delete;
  ~EnableGrad();

 private:
  bool was_recording_;
};

}  // namespace tapewind
