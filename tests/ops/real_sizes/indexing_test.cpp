#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/ops/real_sizes/compare.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(LongLines, all_devices());

std::vector<int64_t> order_by_hand(const Tensor& x, int64_t count, bool descending) {
  const std::vector<double> all = x.to_vector<double>();
  const auto is_less = [](double a, double b) {
    return a < b || (std::isnan(b) && !std::isnan(a));
  };
  std::vector<int64_t> orders;
  for (const double* line = all.data(); line != all.data() + all.size(); line += x.size(-1)) {
    std::vector<int64_t> order(static_cast<std::size_t>(x.size(-1)));
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return descending ? is_less(line[b], line[a]) : is_less(line[a], line[b]);
    });
    orders.insert(orders.end(), order.begin(), order.begin() + count);
  }
  return orders;
}

TEST_P(LongLines, AreSortedStably) {
  for (const Shape& shape : {Shape{1, 70001}, Shape{3, 2049}, Shape{700, 5}, Shape{40, 100}}) {
    const Tensor noise = randn(shape, on_device());
    const Tensor whole = round(noise * 30);
    const Tensor odd = where(noise > 2, not_a_number, where(noise < -2, -inf, whole / 7));
    for (const Tensor& x : {odd, odd.to(DType::float64), odd.to(DType::bfloat16),
                            whole.to(DType::int32), whole.to(DType::int64) * 1'000'000'007}) {
      SCOPED_TRACE(to_string(x.dtype()) + to_string(shape));
      EXPECT_EQ(argsort(x).to_vector<int64_t>(), order_by_hand(x, shape[1], false));
      for (const int64_t k : {int64_t{1}, shape[1] / 200 + 2, shape[1] / 2}) {
        EXPECT_EQ(topk(x, k).indices.to_vector<int64_t>(), order_by_hand(x, k, true)) << k;
      }
    }
  }
}

TEST_P(LongLines, AreSummedAsTheyRun) {
  for (const auto& [shape, axis] : {std::pair(Shape{300001}, 0),
                                    {Shape{5, 40000}, 1},
                                    {Shape{3000, 70}, 0},
                                    {Shape{2, 9000, 3}, 1},
                                    {Shape{9000, 12}, 1}}) {
    const Tensor terms = randint(-9, 10, shape, on_device());
    const Tensor x = terms.detach().set_requires_grad();
    const Tensor sums = cumsum(x, axis);
    sums.backward(terms);
    const int64_t length = shape[axis];
    const auto rises = [&, along = axis](const Tensor& y) {
      return slice(y, along, 1, length) - slice(y, along, 0, -1);
    };
    EXPECT_TRUE(matches(rises(sums), slice(terms, axis, 1, length), 0));
    EXPECT_TRUE(matches(select(sums, axis, 0), select(terms, axis, 0), 0));
    EXPECT_TRUE(matches(-rises(x.grad()), slice(terms, axis, 0, -1), 0));
    EXPECT_TRUE(matches(select(x.grad(), axis, -1), select(terms, axis, -1), 0));
  }
}

TEST_P(LongLines, ListTheirNonzeros) {
  const Tensor x = relu(randn({7, 300, 41}, on_device()) - 1);
  std::vector<int64_t> places;
  for (int64_t at = 0; const float element : x.to_vector<float>()) {
    if (element != 0) places.insert(places.end(), {at / 41 / 300, at / 41 % 300, at % 41});
    ++at;
  }
  EXPECT_EQ(nonzero(x).to_vector<int64_t>(), places);
  EXPECT_EQ(nonzero(zeros({3, 2}, on_device())).shape(), (Shape{0, 2}));
  EXPECT_EQ(nonzero(ones({}, on_device())).shape(), (Shape{1, 0}));
  EXPECT_TRUE(near(nonzero(values({0, not_a_number, -0.0, 1e-40})), {1, 3}));
}

TEST_P(LongLines, AreScatteredWithTheLastValueWinning) {
  const Tensor places = randint(0, 5000, {20000}, {.device = device()});
  std::vector<int64_t> last(5000, -1);
  for (int64_t at = 0; const int64_t place : places.to_vector<int64_t>()) last[place] = at++;
  const Tensor base = full({5000}, -1, on_device(DType::int64));
  EXPECT_EQ(scatter(base, 0, places, arange(20000, {.device = device()})).to_vector<int64_t>(),
            last);
}

TEST_P(LongLines, AreAddedIntoBinsToTheSameBitsEachTime) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const int64_t bins : {3, 900}) {
      const Tensor places = randint(0, bins, {6000}, {.device = device()});
      // Each column has its own magnitude.
      const Tensor scales = values({1e-30, 1, 1e30, 1, 1}, {-1}, dtype);
      const Tensor terms = randn({6000, 5}, on_device(dtype));
      const auto add = [&] {
        return index_add(zeros({bins, 5}, on_device(dtype)), 0, places, terms * scales);
      };
      const Tensor by_product = matmul(transpose(one_hot(places, bins), 0, 1).to(DType::float64),
                                       terms.to(DType::float64));
      EXPECT_TRUE(is_close(add() / scales, by_product.to(cpu()), rounding_of(dtype)));
      EXPECT_TRUE(matches(add(), add(), 0));
    }
  }
}

TEST_P(LongLines, ReportABadIndexFromAnyThread) {
  const Tensor x = ones({100, 64}, on_device());
  const Tensor places =
      slice_scatter(zeros({9000}, on_device(DType::int64)), integers({100}), 0, 8999, 9000);
  EXPECT_TRUE(
      refuses([&] { sum(index_select(x, 0, places)).item<float>(); }, "index 100 is out of range"));
  EXPECT_TRUE(refuses(
      [&] {
        sum(index_add(x, 0, places, ones({9000, 64}, on_device()))).item<float>();
      },
      "index 100 is out of range"));
}

TEST_P(LongLines, TrianglesAndFlipsOfWideMatrices) {
  const Tensor x = randn({2, 3, 2000}, on_device());
  const Tensor above =
      arange(2000, {.device = device()}) - unsqueeze(arange(3, {.device = device()}), 1);
  for (const int64_t diagonal : {-5, -1, 0, 700, 1998, 2005}) {
    EXPECT_TRUE(matches(tril(x, diagonal), where(above <= diagonal, x, 0), 0));
    EXPECT_TRUE(matches(triu(x, diagonal), where(above >= diagonal, x, 0), 0));
  }
  const Tensor counts = expand(arange(2000, {.device = device()}), {3, 2000});
  EXPECT_TRUE(matches(flip(counts * 1, -1), 1999 - counts, 0));
}

TEST_P(LongLines, LogicOnBoolsIsThatOnNumbers) {
  const Tensor a = randint(0, 2, {300, 70}, {.device = device()});
  for (const Tensor& b : {flip(a, 0), a[0], slice(a, 1, 0, 1), a[0][0]}) {
    EXPECT_TRUE(matches(logical_and(a > 0, b > 0), a * b > 0, 0));
    EXPECT_TRUE(matches(logical_xor(a > 0, logical_not(b > 0)), eq(a, b), 0));
    EXPECT_TRUE(matches(transpose(a > 0, 0, -1) < transpose(expand(b > 0, a.shape()), 0, -1),
                        transpose(a < b, 0, -1), 0));
  }
}

}  // namespace
}  // namespace tapewind::test
