#include "tapewind/inspect.hpp"
#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

TEST(TapeAsText, ListsEachEntryOnceAfterItsInputs) {
  const nn::Sequential model(nn::Linear(2, 3));
  const Tensor y = model(ones({4, 2}));
  const Tensor loss = sum(y * y);
  EXPECT_EQ(tape_as_text(loss, model),
            "%0 = leaf \"0.weight\": [3, 2] float32\n"
            "%1 = leaf \"0.bias\": [3] float32\n"
            "%2 = linear(_, %0, %1): [4, 3] float32\n"
            "%3 = multiply(%2, %2): [4, 3] float32\n"
            "%4 = sum(%3): [] float32\n");
  loss.backward();
  EXPECT_NE(tape_as_text(loss).find("(%2, %2): [4, 3] float32 (freed)"), std::string::npos);
  EXPECT_EQ(tape_as_text(loss.detach()), "");
}

TEST(TapeAsText, TakesALongTape) {
  Tensor x = scalar(1, {.requires_grad = true});
  for (int step = 0; step < 100'000; ++step) x = -x;
  EXPECT_TRUE(tape_as_text(x).ends_with("%100000 = negate(%99999): [] float32\n"));
}

TEST(TapeAsDot, KeepsNamesAsText) {
  const Tensor x = ones({2}, {.requires_grad = true});
  const Tensor y = exp(x);
  EXPECT_EQ(tape_as_dot(y, {{"a\"]; \\N &lt;\n", x}, {"y", y}}), R"(digraph tape {
  node [shape=box, fontname="sans-serif"];
  n0 [label="a\"]; \\N &amp;lt;\n\n[2] float32", style=filled, fillcolor=lightblue];
  n1 [label="y = exp\n[2] float32"];
  n0 -> n1;
}
)");
}

}  // namespace
}  // namespace tapewind::test
