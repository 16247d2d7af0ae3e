// Integer arguments at and near the ends of their range. UndefinedBehaviorSanitizer sees any
// overflow on the way to these results.
#include <array>
#include <numbers>

#include "tests/io/files.hpp"
#include "tests/misuse/refusal.hpp"

// The expression must throw an Error for each `n` that is far too large or far too small.
#define EXPECT_REFUSED_WHEN_WILD(...) \
  for (const int64_t n : wild) EXPECT_REFUSED("", __VA_ARGS__) << "with n = " << n

namespace tapewind::test {
namespace {

constexpr int64_t two_to(int power) { return int64_t{1} << power; }
constexpr int64_t most = INT64_MAX;
constexpr int64_t least = INT64_MIN;

// No machine has room for the smallest of these, whose elements could still be addressed.
constexpr std::array<int64_t, 7> huge{two_to(50), two_to(57), two_to(58), two_to(60),
                                      two_to(62), most - 1,   most};
constexpr std::array<int64_t, 12> wild{huge[0],     huge[1],     huge[2],   huge[3],
                                       huge[4],     huge[5],     huge[6],   -two_to(50),
                                       -two_to(60), -two_to(62), least + 1, least};

TAPEWIND_SUITE(ExtremeIntegers, all_devices());

TEST_P(ExtremeIntegers, AreNoSizesOfNewTensors) {
  const TensorOptions here = on_device();
  EXPECT_REFUSED_WHEN_WILD(zeros({n}, here));
  EXPECT_REFUSED_WHEN_WILD(ones({n, n}, here));
  EXPECT_REFUSED_WHEN_WILD(ones({0, n, n}, here));
  EXPECT_REFUSED_WHEN_WILD(rand({3, n}, here));
  EXPECT_REFUSED_WHEN_WILD(randn({n, 3}, here));
  EXPECT_REFUSED_WHEN_WILD(randint(0, 2, {n}, here));
  EXPECT_REFUSED_WHEN_WILD(randperm(n, here));
  EXPECT_REFUSED_WHEN_WILD(linspace(0, 1, n, here));
  EXPECT_REFUSED_WHEN_WILD(eye(n, here));
  EXPECT_REFUSED_WHEN_WILD(arange(0, n, n < 0 ? -1 : 1, here));
  EXPECT_REFUSED_WHEN_WILD(tensor({1, 2}, {n, -1}, here));
  EXPECT_REFUSED_WHEN_WILD(multinomial(values({1, 2}), n, true));
  EXPECT_REFUSED_WHEN_WILD(multinomial(values({1, 2}), n));
  EXPECT_REFUSED_WHEN_WILD(one_hot(integers({0, 1}), n));
  EXPECT_REFUSED_WHEN_WILD(distributions::Normal(values({0}), 1).sample({n}));
  EXPECT_REFUSED_WHEN_WILD(distributions::Categorical::from_logits(values({0})).sample({n}));
}

// Each of these has a first stage of 16 GiB or more, which a machine might well fill.
TEST_P(ExtremeIntegers, AreRefusedBeforeAnyWork) {
  constexpr const char* too_many = "too many elements to address";
  const Tensor x = values({1}, {1, 1});
  const Tensor indices = expand(integers({0}), {two_to(32)});
  reset_peak_memory(device());
  EXPECT_REFUSED(too_many, eye(two_to(31), on_device()));
  EXPECT_REFUSED(too_many, one_hot(indices, two_to(31)));
  EXPECT_REFUSED(too_many, pad(x, {0, two_to(32), 0, two_to(32)}));
  EXPECT_REFUSED(too_many, tile(x, {two_to(32), two_to(32)}));
  EXPECT_LT(memory_usage(device()).peak, two_to(30));
}

TEST_P(ExtremeIntegers, BoundRangesExactly) {
  const TensorOptions whole = on_device(DType::int64);
  const auto listed = [&](int64_t start, int64_t stop, int64_t step) {
    return arange(start, stop, step, whole).to_vector<int64_t>();
  };
  EXPECT_EQ(listed(least, most, two_to(62)),
            (std::vector{least, -two_to(62), int64_t{0}, two_to(62)}));
  EXPECT_EQ(listed(most, least, least), (std::vector{most, int64_t{-1}}));
  EXPECT_EQ(listed(most - 2, most, 1), (std::vector{most - 2, most - 1}));
  EXPECT_TRUE(listed(most, least, 1).empty());
  EXPECT_EQ(arange(1e300, 0.0).numel(), 0);
  EXPECT_REFUSED("too many to address", listed(least, most, 1));
  EXPECT_EQ(randint(most - 1, most, {}, whole).item<int64_t>(), most - 1);
  EXPECT_TRUE(near(mean((randint(least, most, {4000}, whole) < 0) * 1.0), {0.5}, 0.05));
}

TEST_P(ExtremeIntegers, AreNoAxesOrPositions) {
  const Tensor x = values({1, 2, 3, 4}, {2, 2});
  const Tensor at = integers({0, 1, 1, 0}, {2, 2});
  EXPECT_REFUSED_WHEN_WILD(x.size(n));
  EXPECT_REFUSED_WHEN_WILD(x[n]);
  EXPECT_REFUSED_WHEN_WILD(select(x, n, 0));
  EXPECT_REFUSED_WHEN_WILD(slice(x, n, 0, 1));
  EXPECT_REFUSED_WHEN_WILD(transpose(x, 0, n));
  EXPECT_REFUSED_WHEN_WILD(permute(x, {0, n}));
  EXPECT_REFUSED_WHEN_WILD(squeeze(x, n));
  EXPECT_REFUSED_WHEN_WILD(unsqueeze(x, n));
  EXPECT_REFUSED_WHEN_WILD(flatten(x, n, n));
  EXPECT_REFUSED_WHEN_WILD(flip(x, n));
  EXPECT_REFUSED_WHEN_WILD(cat({x, x}, n));
  EXPECT_REFUSED_WHEN_WILD(stack({x, x}, n));
  EXPECT_REFUSED_WHEN_WILD(split(x, 1, n));
  EXPECT_REFUSED_WHEN_WILD(sum(x, n));
  EXPECT_REFUSED_WHEN_WILD(argmin(x, n));
  EXPECT_REFUSED_WHEN_WILD(cumsum(x, n));
  EXPECT_REFUSED_WHEN_WILD(softmax(x, n));
  EXPECT_REFUSED_WHEN_WILD(sort(x, n));
  EXPECT_REFUSED_WHEN_WILD(topk(x, n));
  EXPECT_REFUSED_WHEN_WILD(gather(x, n, at));
  EXPECT_REFUSED_WHEN_WILD(index_select(x, 0, integers({n})).to_vector<float>());
  EXPECT_REFUSED_WHEN_WILD(index_add(x, 0, integers({0, n}), x).to_vector<float>());
  EXPECT_REFUSED_WHEN_WILD(cross_entropy(x, integers({0, n})).item<float>());
}

TEST_P(ExtremeIntegers, AreClampedWherePythonWould) {
  for (const int64_t n : huge) {
    SCOPED_TRACE(n);
    const int64_t below = -n - 1;
    const Tensor x = leaf({1, 2, 3, 4}, {2, 2});
    EXPECT_TRUE(matches(slice(x, 0, below, n), x, 0));
    EXPECT_EQ(slice(x, 0, n, below, n).numel(), 0);
    EXPECT_TRUE(near(grad(sum(slice(x, 0, 1, n, n)), {x})[0], {0, 0, 1, 1}));
    const Tensor patched = slice_scatter(x, values({0, 0}, {1, 2}), 0, below, n, n);
    EXPECT_TRUE(near(patched, {0, 0, 3, 4}));
    EXPECT_TRUE(near(grad(sum(patched), {x})[0], {0, 0, 1, 1}));
    EXPECT_EQ(split(x, n).size(), 1U);
    EXPECT_EQ(chunk(x, n).size(), 2U);
    EXPECT_TRUE(near(tril(x, n) + triu(x, n), {1, 2, 3, 4}));
    EXPECT_TRUE(near(tril(x, below) + triu(x, below), {1, 2, 3, 4}));
    EXPECT_TRUE(near(var(x, Axes(), {.correction = n}), {inf}));
    EXPECT_TRUE(near(var(x, Axes(), {.correction = below}), {0}));
    EXPECT_TRUE(
        near(cross_entropy(x * 0, integers({0, n}), {.ignore_index = n}), {std::numbers::ln2}));
  }
}

TEST_P(ExtremeIntegers, ReshapeNothing) {
  const Tensor x = values({1, 2, 3, 4}, {2, 2});
  const Tensor empty = values({}, {0, 2});
  EXPECT_REFUSED_WHEN_WILD(reshape(x, {n, -1}));
  EXPECT_REFUSED_WHEN_WILD(reshape(x, {n, n, 4}));
  EXPECT_REFUSED_WHEN_WILD(reshape(empty, {n, n, -1}));
  EXPECT_REFUSED_WHEN_WILD(expand(x, {n, n, 2, 2}));
  EXPECT_REFUSED_WHEN_WILD(tile(x, {n, 2}));
  EXPECT_REFUSED_WHEN_WILD(split(x, {1, n, n}));
  EXPECT_REFUSED_WHEN_WILD(chunk(empty, n));
  EXPECT_REFUSED_WHEN_WILD(layer_norm(x, {n}));
  for (const PadMode mode :
       {PadMode::constant, PadMode::reflect, PadMode::replicate, PadMode::circular}) {
    EXPECT_REFUSED_WHEN_WILD(pad(x, {n, 0}, {mode}));
    EXPECT_REFUSED_WHEN_WILD(pad(x, {n, n}, {mode}));
    EXPECT_REFUSED_WHEN_WILD(pad(x, {n, ~n}, {mode}));
  }
}

// A view can be as long as it likes without any memory.
TEST_P(ExtremeIntegers, AsLengthsOfViewsOverflowNothing) {
  constexpr int64_t length = two_to(57);
  const Tensor line = expand(values({1}), {length});
  const Tensor column = unsqueeze(line, 1);
  const Tensor image = reshape(line, {1, 1, 1, length});
  const Tensor pixel = values({1}, {1, 1, 1, 1});
  EXPECT_TRUE(near(line[length - 1] + slice(line, 0, -1, most), {2}));
  EXPECT_REFUSED("too many elements", cat(Tensors(100, line)));
  EXPECT_REFUSED("too many elements", stack(Tensors(100, line)));
  EXPECT_REFUSED("too many elements", tile(line, {100}));
  EXPECT_REFUSED("too many elements", column + line);
  EXPECT_REFUSED("too many elements", matmul(column, transpose(column, 0, 1)));
  EXPECT_REFUSED("too many elements", nn::vector_to_parameters(line, Tensors(100, line)));
  EXPECT_REFUSED("too many elements", conv_transpose2d(image, pixel, {}, {.stride = 65535}));
  EXPECT_REFUSED("the limit is", split(line, 1));
  EXPECT_REFUSED("the limit is", chunk(line, length));
  EXPECT_REFUSED("out of memory", line + 1);

  const Tensor no_signals = values({}, {0, 1, length});
  EXPECT_EQ(adaptive_avg_pool1d(no_signals, 99).shape(), (Shape{0, 1, 99}));
}

TEST_P(ExtremeIntegers, ShapeNoWindows) {
  const Tensor x = ones({1, 1, 3, 3}, on_device());
  const Tensor row = x[0];
  EXPECT_REFUSED_WHEN_WILD(conv2d(x, x, {}, {.stride = n}));
  EXPECT_REFUSED_WHEN_WILD(conv2d(x, x, {}, {.padding = n}));
  EXPECT_REFUSED_WHEN_WILD(conv2d(x, x, {}, {.dilation = n}));
  EXPECT_REFUSED_WHEN_WILD(conv2d(x, x, {}, {.groups = n}));
  EXPECT_REFUSED_WHEN_WILD(conv1d(row, row, {}, {n, n, n}));
  EXPECT_REFUSED_WHEN_WILD(conv_transpose2d(x, x, {}, {.stride = n}));
  EXPECT_REFUSED_WHEN_WILD(conv_transpose2d(x, x, {}, {.output_padding = n}));
  EXPECT_REFUSED_WHEN_WILD(conv_transpose2d(x, x, {}, {.groups = n}));
  for (const auto pool : {max_pool2d, avg_pool2d}) {
    EXPECT_REFUSED_WHEN_WILD(pool(x, n, {}));
    EXPECT_REFUSED_WHEN_WILD(pool(x, 2, {.stride = n}));
    EXPECT_REFUSED_WHEN_WILD(pool(x, 2, {.padding = n}));
  }
  EXPECT_REFUSED_WHEN_WILD(adaptive_avg_pool2d(x, {2, n}));
  EXPECT_REFUSED_WHEN_WILD(adaptive_avg_pool1d(row, n));
}

TEST_P(ExtremeIntegers, AtTheLimitsOfWindowsStillWork) {
  constexpr int64_t limit = 65535;
  const Tensor x = leaf({1, 2, 3, 4}, {1, 1, 2, 2});
  const Tensor filter = leaf({2}, {1, 1, 1, 1});
  const Tensor y = conv2d(x, filter, {}, {limit, {0, limit}, limit});
  EXPECT_TRUE(near(y, {0, 2, 0}));
  sum(y).backward();
  EXPECT_TRUE(near(x.grad(), {2, 0, 0, 0}));
  EXPECT_TRUE(near(filter.grad(), {1}));
  EXPECT_TRUE(near(max_pool2d(x, 2, {.stride = limit}), {4}));
  EXPECT_TRUE(near(avg_pool2d(x, 2, {.stride = limit}), {2.5}));
}

TEST(ExtremeIntegersOnTheHost, SizeNoLayers) {
  EXPECT_REFUSED_WHEN_WILD(nn::Linear(n, 2));
  EXPECT_REFUSED_WHEN_WILD(nn::Linear(n, n));
  EXPECT_REFUSED_WHEN_WILD(nn::Embedding(n, 2));
  EXPECT_REFUSED_WHEN_WILD(nn::Conv1d(2, n, 2));
  EXPECT_REFUSED_WHEN_WILD(nn::Conv2d(2, 2, n));
  EXPECT_REFUSED_WHEN_WILD(nn::ConvTranspose2d(2, 2, 2, {.groups = n}));
  EXPECT_REFUSED_WHEN_WILD(nn::BatchNorm(n));
  EXPECT_REFUSED_WHEN_WILD(nn::LayerNorm(n));
  EXPECT_REFUSED_WHEN_WILD(nn::RMSNorm({n, n}));
  EXPECT_REFUSED_WHEN_WILD(nn::MultiheadAttention(n, 1));
  EXPECT_REFUSED_WHEN_WILD(nn::MultiheadAttention(2, n));
  EXPECT_REFUSED_WHEN_WILD(nn::LSTMCell(2, n));
  EXPECT_REFUSED_WHEN_WILD(nn::GRU(n, 2));
  EXPECT_REFUSED_WHEN_WILD(nn::LSTM(2, n, {.bidirectional = true}));
  EXPECT_REFUSED_WHEN_WILD(nn::RNN(2, 2, {.num_layers = n}));
  EXPECT_REFUSED_WHEN_WILD(nn::RNN(1, 1)(ones({2, 1, 1}), {}, {n}));

  nn::MultiheadAttention attention(2, 1);
  attention.heads = 0;
  EXPECT_REFUSED("among 0 heads", attention(ones({1, 2})));
}

TEST(ExtremeIntegersOnTheHost, AreCountsThatTrainingNeverReaches) {
  const Tensor x = tensor({3.}, {}, {.requires_grad = true});
  optim::LBFGS({x}, {.max_iter = most, .history_size = most}).step([&] { return pow(x - 1, 2); });
  EXPECT_TRUE(near(x, {1}, 1e-4));

  optim::SGD optimizer({x}, {.lr = 1});
  for (const optim::RateFactor& factor : {optim::step_decay(most), optim::cosine(most)}) {
    optim::Schedule(optimizer, factor).step();
    EXPECT_EQ(optimizer.lr(), 1);
  }
  EXPECT_EQ(optim::warm_up(most)(most - 1), 1);
  EXPECT_TRUE(optim::LossScaler(optimizer, {.growth_interval = most}).minimize(x * x));

  StateDict state = optimizer.state_dict();
  state["state.0.step"] = scalar(most, {DType::int64});
  EXPECT_REFUSED("a step count", optimizer.load_state_dict(state));
}

TEST(ExtremeIntegersOnTheHost, MakeOneBatch) {
  const Tensor rows = arange(3);
  for (const int shards : {1, INT32_MAX}) {
    const Batches batches(rows, rows, {.size = most, .shard = {0, shards}});
    int64_t served = 0;
    for (const Batch& batch : batches) served += batch.inputs.numel();
    EXPECT_EQ(batches.size(), 1);
    EXPECT_EQ(served, shards == 1 ? 3 : 1);
  }
  Batches batches(rows, rows);
  StateDict state = batches.state_dict();
  EXPECT_REFUSED_WHEN_WILD(state["served"] = tensor({n}, {}), batches.load_state_dict(state));
}

TEST(ExtremeIntegersOnTheHost, ThatASaveHasNoRoomForAreOutOfMemory) {
  const TemporaryFolder folder;
  const Tensor vast = expand(scalar(1), {two_to(50)});
  EXPECT_THROW(io::save_npy(folder.path() / "file", vast), OutOfMemory);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(ExtremeIntegersOnTheHost, AreNoStridesOfBorrowedMemory) {
  const std::uint8_t byte = 0;
  for (const int64_t stride : {two_to(62), most, least}) {
    EXPECT_REFUSED("strides", borrow(&byte, {2}, {.strides = {stride}}));
  }
  EXPECT_REFUSED_WHEN_WILD(borrow(&byte, {n, n}));
}

}  // namespace
}  // namespace tapewind::test
