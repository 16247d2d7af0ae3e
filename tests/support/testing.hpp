// What every test is written with. Tests that need a GPU have "cuda" in their name.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapewind/tapewind.hpp"

namespace tapewind::test {

using Tensors = std::vector<Tensor>;

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// Such a build has an allocator of its own, and reserves terabytes of addresses.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool is_sanitized = true;
#elif defined(__has_feature)
inline constexpr bool is_sanitized =
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer);
#else
inline constexpr bool is_sanitized = false;
#endif

// With no GPU this skips the test, or fails it under TAPEWIND_REQUIRE_CUDA=1. Call it from SetUp.
void require_cuda();

// Where a test's body runs.
struct Place {
  Device device;
  bool fused = false;  // All of it inside `fused`, planned at first sight.
};
std::vector<Place> all_devices();
std::vector<Place> all_places();
std::string name_of(const Place& place);
std::ostream& operator<<(std::ostream& out, const Place& place);

// Seeds the random numbers, and fails a test that leaves a buffer or a tape entry behind.
class Fixture : public ::testing::Test {
 public:
  ~Fixture() noexcept override = default;  // TearDown has closed the scope, which could throw.

 protected:
  void enter(const Place& place);
  void TearDown() override;

  Device device() const { return device_; }
  TensorOptions on_device(DType dtype = DType::float32) const { return {dtype, device_}; }
  // The shape is by default a list.
  Tensor values(const std::vector<double>& elements, const Shape& shape = {-1},
                DType dtype = DType::float32) const;
  Tensor leaf(const std::vector<double>& elements, const Shape& shape = {-1},
              DType dtype = DType::float32) const;
  Tensor integers(const std::vector<int64_t>& elements, const Shape& shape = {-1}) const;

 private:
  Device device_;
  std::optional<detail::FusedScope> scope_;
  int64_t buffers_before_ = 0;
  int64_t entries_before_ = 0;
};

class PlacedTest : public Fixture, public ::testing::WithParamInterface<Place> {
 protected:
  void SetUp() override { enter(GetParam()); }
};

// For a test that calls `fused` by itself, step by step, if its place is fused.
class SteppedTest : public Fixture, public ::testing::WithParamInterface<Place> {
 protected:
  void SetUp() override { enter({GetParam().device}); }
  template <class Body>
  auto step(const Body& body) const {
    return GetParam().fused ? fused(body) : body();
  }
};

// Declares a suite whose TEST_Ps run in each of `places`.
// NOLINTBEGIN(bugprone-macro-parentheses): it names a class.
#define TAPEWIND_SUITE_OF(Base, Suite, places)                     \
  class Suite : public ::tapewind::test::Base {};                  \
  INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::ValuesIn(places), \
                           [](const auto& test) { return name_of(test.param); })
#define TAPEWIND_SUITE(Suite, places) TAPEWIND_SUITE_OF(PlacedTest, Suite, places)
// NOLINTEND(bugprone-macro-parentheses)

// Each element within tolerance * max(1, |expected|). NaN matches NaN, and infinities themselves.
::testing::AssertionResult near(const Tensor& actual, const std::vector<double>& expected,
                                double tolerance = 1e-6);
// The shapes and types must be the same too.
::testing::AssertionResult matches(const Tensor& actual, const Tensor& expected, double tolerance);
// For rounding alone, in sums of up to some hundred terms.
double rounding_of(DType dtype);

// Whether `action` throws an Error whose text contains `words`.
::testing::AssertionResult refuses(const std::function<void()>& action, std::string_view words);

}  // namespace tapewind::test
