// What the exporter refuses. tests/peers checks what it writes.
#include <cmath>

#include "tests/io/files.hpp"

namespace tapewind::test {
namespace {

class Onnx : public PlacedTest {
 protected:
  void save(const Function& forward, std::optional<int64_t> batch_axis = 0) const {
    io::save_onnx(path(), [&](const Tensors& in) { return Tensors{forward(in[0])}; },
                  {{ones({2, 3}, on_device()), "x", batch_axis}});
  }
  ::testing::AssertionResult is_refused(const Function& forward, std::string_view words) const {
    return refuses([&] { save(forward); }, words);
  }
  std::filesystem::path path() const { return folder_.path() / "model.onnx"; }

 private:
  TemporaryFolder folder_;
};
INSTANTIATE_TEST_SUITE_P(On, Onnx, ::testing::ValuesIn(all_places()),
                         [](const auto& test) { return name_of(test.param); });

TEST_P(Onnx, NamesTheOpThatHasNoForm) {
  EXPECT_TRUE(is_refused([](const Tensor& x) { return dropout(x, 0.5); }, "call eval()"));
  EXPECT_TRUE(
      is_refused([&](const Tensor& x) { return x + randn({3}, on_device()); }, "randn draws"));
  const auto own = [](const Tensor& x) {
    return run_kernel("mine", {x}, x.shape(), x.dtype(), [](const Launch& /*launch*/) {});
  };
  EXPECT_TRUE(is_refused(own, "mine runs a kernel of its own"));
  EXPECT_FALSE(std::filesystem::exists(path()));

  // Work that the output does not need may be anything.
  save([&](const Tensor& x) {
    own(x);
    return x * 2;
  });
  EXPECT_TRUE(std::filesystem::exists(path()));
}

TEST_P(Onnx, FreezesNothingThatWouldChange) {
  EXPECT_TRUE(is_refused([](const Tensor& x) { return max(x).item<float>() > 0 ? x : -x; },
                         "depends on its input"));
  EXPECT_TRUE(is_refused([](const Tensor& x) { return x.size(0) > 4 ? exp(x) : log(x); },
                         "from log on, the model does other work"));
  EXPECT_TRUE(is_refused([](const Tensor& x) { return x * std::sqrt(x.size(0)); },
                         "multiply uses a fraction"));
  const auto half = [](const Tensor& x) { return exp(slice(x, 0, 0, x.size(0) / 2)); };
  EXPECT_TRUE(is_refused(half, "exp has a size or position that is not"));
  save(half, std::nullopt);
  EXPECT_TRUE(is_refused([](const Tensor& x) { return slice(x, 0, 0, x.size(0) / 4); },
                         "is not a × batch + b"));
  EXPECT_TRUE(is_refused(
      [&](const Tensor& x) {
        return sum(x) + zeros({std::min<int64_t>(x.size(0), 16)}, on_device());
      },
      "as a batch of 35 shows"));
  EXPECT_TRUE(is_refused([](const Tensor& x) { return slice(x, 0, 0, INT64_MAX, 8); },
                         "fix the batch axis"));
  EXPECT_TRUE(is_refused([](const Tensor& x) { return cat(split(x, 8)); }, "fix the batch axis"));

  const auto from_host = [&](const Tensor& x) {
    return x + tensor(std::vector<float>(x.size(0), 1), {-1, 1}, on_device());
  };
  EXPECT_TRUE(is_refused(from_host, "add uses a tensor that changes from run to run"));
  Tensor state = zeros({3}, on_device());
  EXPECT_TRUE(is_refused([&](const Tensor& x) { return x * (state += sum(x, 0)); },
                         "changes from run to run"));
}

TEST_P(Onnx, ChecksFreeAxes) {
  const auto is_refused_with = [&](const std::vector<io::OnnxAxis>& axes, const Function& forward,
                                   std::string_view words) {
    const io::OnnxInput input{.example = ones({2, 3, 2, 2, 2}, on_device()), .free_axes = axes};
    return refuses(
        [&] {
          io::save_onnx(path(), [&](const Tensors& in) { return Tensors{forward(in[0])}; },
                        {input});
        },
        words);
  };
  const Function same = [](const Tensor& x) { return x; };
  EXPECT_TRUE(is_refused_with({{0, "time"}}, same, "needs one name"));
  EXPECT_TRUE(is_refused_with({{1, "batch"}}, same, "a batch of 2 and 3"));
  EXPECT_TRUE(is_refused_with({{1, "a"}, {2, "b"}, {3, "c"}, {4, "d"}}, same, "more than 4"));
  EXPECT_TRUE(is_refused_with(
      {{1, "time"}}, [](const Tensor& x) { return slice(x, 1, 0, x.size(0)); },
      "several free axes"));
  EXPECT_TRUE(is_refused_with(
      {{1, "time"}}, [](const Tensor& x) { return x * std::min(x.size(0), x.size(1)); },
      "is not a × batch + b"));
  const auto pooled = [](const Tensor& x) {
    return max_pool1d(flatten(x, 2).mT(), 1, {.stride = 8});
  };
  EXPECT_TRUE(is_refused_with({{1, "time"}}, pooled, "save_onnx: "));
}

TEST_P(Onnx, ChecksNamesAndExamples) {
  const auto same = [](const Tensors& in) { return in; };
  const Tensor x = ones({2, 3}, on_device());
  EXPECT_TRUE(refuses([&] { io::save_onnx(path(), same, {{x}, {x}}); }, "a name of its own"));
  EXPECT_TRUE(refuses([&] { io::save_onnx(path(), same, {{x}, {x, "y", 1}}); }, "of 2 and 3"));
  EXPECT_TRUE(refuses([&] { io::save_onnx(path(), same, {{x}}, {{"a", "b"}}); }, "2 names for 1"));

  nn::Linear model(3, 1);
  model.to(device());
  EXPECT_TRUE(refuses([&] { io::save_onnx(path() / "absent", model, x); }, "absent"));
}

}  // namespace
}  // namespace tapewind::test
