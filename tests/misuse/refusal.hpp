#pragma once

#include "tests/support/testing.hpp"

// The expression must throw an Error whose text contains `words`.
#define EXPECT_REFUSED(words, ...) \
  EXPECT_TRUE(::tapewind::test::refuses([&] { static_cast<void>(__VA_ARGS__); }, words))
