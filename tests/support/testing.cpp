#include "tests/support/testing.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "core/support/ref.hpp"
#include "tests/support/environment.hpp"

namespace tapewind::test {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

// Or a short test would end before its plans had their own kernels.
const int compiles_in_step = setenv("TAPEWIND_CUDA_COMPILE", "wait", /*replace=*/0);

void require_cuda() {
  if (cuda_available()) return;
  const char* required = std::getenv("TAPEWIND_REQUIRE_CUDA");
  if (required != nullptr && std::string_view(required) == "1") FAIL() << "there is no GPU";
  GTEST_SKIP() << "there is no GPU";
}

std::vector<Place> all_devices() { return {{cpu()}, {cuda()}}; }
std::vector<Place> all_places() { return {{cpu()}, {cpu(), true}, {cuda()}, {cuda(), true}}; }

std::string name_of(const Place& place) {
  return std::string(place.device == cpu() ? "cpu" : "cuda") + (place.fused ? "_fused" : "");
}

std::ostream& operator<<(std::ostream& out, const Place& place) { return out << name_of(place); }

void Fixture::enter(const Place& place) {
  device_ = place.device;
  buffers_before_ = detail::census.buffers;
  entries_before_ = detail::census.entries;
  manual_seed(1);
  if (device_ != cpu()) require_cuda();
  set_fusion(place.fused ? Fusion::always : Fusion::repeated);
  if (place.fused) scope_.emplace();
}

void Fixture::TearDown() {
  if (scope_) scope_->close();
  scope_.reset();
  if (device_ == cpu() || cuda_available()) synchronize(device_);
  EXPECT_EQ(detail::census.buffers, buffers_before_) << "buffers have leaked";
  EXPECT_EQ(detail::census.entries, entries_before_) << "tape entries have leaked";
}

Tensor Fixture::values(const std::vector<double>& elements, const Shape& shape, DType dtype) const {
  return tensor(elements, shape, {dtype}).to(device_);
}

Tensor Fixture::leaf(const std::vector<double>& elements, const Shape& shape, DType dtype) const {
  return values(elements, shape, dtype).set_requires_grad();
}

Tensor Fixture::integers(const std::vector<int64_t>& elements, const Shape& shape) const {
  return tensor(elements, shape, {.device = device_});
}

AssertionResult near(const Tensor& actual, const std::vector<double>& expected, double tolerance) {
  if (!actual.defined()) return AssertionFailure() << "the tensor is undefined";
  const std::vector<double> elements = actual.to_vector<double>();
  if (elements.size() != expected.size()) {
    return AssertionFailure() << "expected " << expected.size() << " elements in\n" << actual;
  }
  for (std::size_t i = 0; i < elements.size(); ++i) {
    const double got = elements[i];
    const double wanted = expected[i];
    const bool close = std::isfinite(wanted) &&
                       std::abs(got - wanted) <= tolerance * std::max(1.0, std::abs(wanted));
    if (close || got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    return AssertionFailure() << "element " << i << " is " << got << ", not " << wanted << ", in\n"
                              << actual;
  }
  return AssertionSuccess();
}

AssertionResult matches(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (!actual.defined() && !expected.defined()) return AssertionSuccess();
  if (!actual.defined() || !expected.defined() || actual.shape() != expected.shape() ||
      actual.dtype() != expected.dtype()) {
    return AssertionFailure() << "got\n" << actual << "\nbut expected\n" << expected;
  }
  return near(actual, expected.to_vector<double>(), tolerance);
}

double rounding_of(DType dtype) { return dtype == DType::float64 ? 1e-12 : 1e-5; }

AssertionResult refuses(const std::function<void()>& action, std::string_view words) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos) {
      return AssertionSuccess();
    }
    return AssertionFailure() << "the error \"" << error.what() << "\" lacks \"" << words << "\"";
  }
  return AssertionFailure() << "nothing was thrown";
}

}  // namespace tapewind::test
