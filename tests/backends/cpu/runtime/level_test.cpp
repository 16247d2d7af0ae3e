#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "backends/cpu/kernels/table.hpp"
#include "tapewind/error.hpp"
#include "tests/support/environment.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

class CpuLevel : public testing::Test {
 protected:
  static constexpr const char* variable = "TAPEWIND_CPU_LEVEL";

  void SetUp() override {
    if (const char* setting = std::getenv(variable)) before_ = setting;
  }
  void TearDown() override { setenv(variable, before_.c_str(), 1); }

  static Level chosen_under(const char* setting) {
    setenv(variable, setting, 1);
    return choose_kernels().level;
  }

 private:
  std::string before_;
};

TEST_F(CpuLevel, TheSettingIsACap) {
  const Level best = chosen_under("");
  EXPECT_EQ(chosen_under("baseline"), Level::baseline);
  EXPECT_EQ(chosen_under("avx2"), std::min(best, Level::avx2));
  EXPECT_EQ(chosen_under("avx512"), best);
}

TEST_F(CpuLevel, AnUnknownSettingIsAnError) { EXPECT_THROW(chosen_under("sse9"), Error); }

}  // namespace
}  // namespace tapewind::detail::cpu_backend
