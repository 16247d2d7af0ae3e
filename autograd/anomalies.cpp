#include <algorithm>

#include "core/support/fail.hpp"
#include "core/tape/record.hpp"
#include "tapewind/autograd/inspection.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/reduction.hpp"

namespace tapewind {

using namespace detail;

namespace {

bool holds_nan(const Tensor& x) {
  return x.defined() && is_floating(x.dtype()) &&
         any(isnan(make_tensor(of_all_members(value_of("anomaly", x))))).item<bool>();
}

class NanDetector final : public Observer {
  // A rule's own ops may make a NaN that it then masks, so only its gradients are looked at.
  void on_begin(Phase phase) noexcept override { rules_running_ += phase.entry != nullptr ? 1 : 0; }
  void on_end(Phase phase) noexcept override { rules_running_ -= phase.entry != nullptr ? 1 : 0; }

  void on_op(const char* op, std::span<const Use> inputs,
             std::span<const Tensor> results) override {
    if (rules_running_ > 0 || std::none_of(results.begin(), results.end(), holds_nan)) return;
    std::string shapes;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].variable == nullptr) continue;
      const Tensor input = make_tensor(inputs[i].variable->value);
      if (holds_nan(input)) {
        fail("anomaly: {} was given a NaN that no op had made, in input {}, which is {}", op, i,
             input.shape());
      }
      shapes += (shapes.empty() ? "" : ", ") + to_string(input.shape());
    }
    if (shapes.empty()) fail("anomaly: {} was given a NaN among its values", op);
    fail("anomaly: {} made a NaN in the forward pass, from inputs {} that had none", op, shapes);
  }

  void on_gradient(const Entry& entry, std::size_t input, const Tensor& gradient) override {
    if (!holds_nan(gradient)) return;
    fail(
        "anomaly: {} made a NaN in the backward pass, in the gradient of its input {}, which is {}",
        entry.name, input, gradient.shape());
  }

  int rules_running_ = 0;
};

}  // namespace

DetectAnomalies::DetectAnomalies() : observer_(std::make_unique<NanDetector>()) {}
DetectAnomalies::~DetectAnomalies() = default;

}  // namespace tapewind
