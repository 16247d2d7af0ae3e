// What loaded models do, and which files are refused. tests/peers checks each operator's results.
#include <cmath>

#include "tests/io/files.hpp"
#include "tests/io/onnx_writer.hpp"

namespace tapewind::test::proto {
namespace {

class ModelFiles {
 protected:
  std::filesystem::path model_path() const { return folder.path() / "model.onnx"; }
  io::OnnxModel load(const Bytes& bytes) const {
    folder.write("model.onnx", bytes);
    return io::load_onnx(model_path());
  }
  ::testing::AssertionResult is_refused(const Bytes& bytes, std::string_view words) const {
    return refuses([&] { load(bytes); }, words);
  }

  TemporaryFolder folder;
};

class OnnxImport : public SteppedTest, public ModelFiles {
 protected:
  io::OnnxModel placed(const Bytes& graph, int64_t opset = 21) const {
    io::OnnxModel loaded = load(model(graph, opset));
    loaded.to(device());
    return loaded;
  }
  Tensors run(const io::OnnxModel& loaded, const Tensors& inputs) const {
    return step([&] { return loaded(inputs); });
  }
};
INSTANTIATE_TEST_SUITE_P(On, OnnxImport, ::testing::ValuesIn(all_places()),
                         [](const auto& test) { return name_of(test.param); });

class OnnxFile : public ::testing::Test, public ModelFiles {};

Tensor list(const Integers& numbers) { return tensor(numbers, {-1}); }
Tensor whole(int64_t number) { return scalar(number, {DType::int64}); }

Names names_in(const StateDict& state) {
  Names names;
  for (const auto& [name, tensor] : state) names.push_back(name);
  return names;
}

TEST_P(OnnxImport, RunsAndTrainsWhatWasExported) {
  nn::Sequential original(nn::Conv1d(2, 4, 3), nn::GELU(), nn::Flatten(), nn::Linear(12, 3));
  io::save_onnx(model_path(), original, randn({2, 2, 5}));
  io::OnnxModel loaded = io::load_onnx(model_path());
  EXPECT_EQ(loaded.input_names(), Names{"input"});
  EXPECT_EQ(loaded.output_names(), Names{"output"});
  EXPECT_EQ(loaded.parameters().size(), 4U);
  original.to(device());
  loaded.to(device());

  optim::SGD theirs(original.parameters(), {.lr = 0.1}), ours(loaded.parameters(), {.lr = 0.1});
  for (const int64_t batch : {1, 9, 9, 9}) {
    const Tensor x = randn({batch, 2, 5}, on_device());
    const Tensor expected = mean(pow(original(x) - 1, 2));
    theirs.minimize(expected);
    const Tensor actual = step([&] {
      const Tensor loss = mean(pow(loaded({x})[0] - 1, 2));
      ours.minimize(loss);
      return loss.detach();
    });
    EXPECT_TRUE(matches(actual, expected.detach(), 1e-5));
  }

  io::OnnxModel again = io::load_onnx(model_path());
  again.load_state_dict(loaded.state_dict());
  const Tensor x = randn({3, 2, 5});
  EXPECT_TRUE(matches(again({x})[0], original(x.to(device())).to(cpu()), 1e-5));
}

// x as [its rows × 2, the rest] over the root of its width, plus a weight and each row's number.
Bytes shape_arithmetic() {
  return initializer("zero", whole(0)) + initializer("one", whole(1)) +
         initializer("two", list({2})) + initializer("rest", list({-1})) +
         initializer("weight", ones({1})) + node("Relu", {"x"}, {"y"}) +
         node("Shape", {"y"}, {"shape"}) + node("Gather", {"shape", "zero"}, {"rows"}) +
         node("Gather", {"shape", "one"}, {"width"}) + node("Mul", {"rows", "two"}, {"more"}) +
         node("Concat", {"more", "rest"}, {"asked"}, integer("axis", 0)) +
         node("Reshape", {"y", "asked"}, {"z"}) +
         node("Cast", {"width"}, {"real"}, integer("to", 1)) + node("Sqrt", {"real"}, {"root"}) +
         node("Div", {"z", "root"}, {"scaled"}) +
         node("Range", {"zero", "more", "one"}, {"numbers"}) +
         node("CastLike", {"numbers", "z"}, {"line"}) +
         node("Unsqueeze", {"line", "rest"}, {"column"}) +
         node("Sum", {"scaled", "column", "weight"}, {"out"}) + ports({"x"}, {"out", "asked"});
}

TEST_P(OnnxImport, WorksOutShapesWithoutFlushing) {
  const io::OnnxModel loaded = placed(shape_arithmetic());
  const Tensor x = values({2, 4, 6, 8}, {1, 4});
  const auto flushes = [] {
    return fusion_counters().planned_flushes + fusion_counters().unplanned_flushes;
  };
  const int64_t before = flushes();
  const Tensors out = step([&] { return loaded({x + 0}); });
  EXPECT_EQ(flushes() - before, GetParam().fused ? 1 : 0);
  EXPECT_TRUE(matches(out[0].detach(), values({2, 3, 5, 6}, {2, 2}), 0));
  EXPECT_TRUE(matches(out[1], integers({2, -1}), 0));
  EXPECT_EQ(run(loaded, {ones({5, 6}, on_device())})[0].shape(), (Shape{10, 3}));
}

TEST_P(OnnxImport, IsCompiledAndWrittenAsC) {
  const io::OnnxModel loaded = placed(shape_arithmetic());
  const Tensor x = randn({3, 4}, on_device());
  const Compiled compiled = compile(std::cref(loaded), {zeros_like(x)});
  EXPECT_TRUE(matches(step([&] { return compiled({x})[0]; }), loaded({x})[0], 1e-6));
  const std::filesystem::path file = model_path().replace_filename("imported.c");
  io::save_c(file, std::cref(loaded), {x});
  EXPECT_NE(contents_of(file).find("int64_t* output_1"), std::string::npos);
}

TEST_P(OnnxImport, WorksUnderVmapAndIsExportedAgain) {
  const io::OnnxModel loaded = placed(shape_arithmetic());
  const Function forward = [&](const Tensor& x) { return loaded({x})[0]; };
  const Tensor x = randn({2, 3, 4}, on_device());
  EXPECT_TRUE(
      matches(step([&] { return vmap(forward, x); }), stack({forward(x[0]), forward(x[1])}), 1e-6));
  io::save_onnx(model_path(), std::cref(loaded), {{x[0], "x", std::nullopt}});
  EXPECT_TRUE(
      matches(io::load_onnx(model_path())({x[1].to(cpu())})[0], forward(x[1]).to(cpu()), 1e-6));
}

TEST_P(OnnxImport, TellsWeightsFromOtherTensors) {
  const Bytes graph =
      initializer("gain", ones({2})) + initializer("shift", zeros({2})) +
      initializer("mean", zeros({2})) + initializer("var", ones({2})) +
      initializer("scales", tensor({1, 1, 40}, {3}, {DType::float32})) +
      initializer("mask", full({80}, -inf)) + initializer("power", scalar(2)) +
      initializer("order", arange(80)) + initializer("unused", ones({3})) +
      node("BatchNormalization", {"x", "gain", "shift", "mean", "var"}, {"a"}, real("epsilon", 0)) +
      node("Resize", {"a", "", "scales"}, {"b"}) + node("Max", {"b", "mask"}, {"c"}) +
      node("Pow", {"c", "power"}, {"d"}) +
      node("Gather", {"d", "order"}, {"y"}, integer("axis", 2)) + ports({"x", "gain"}, {"y"});
  io::OnnxModel loaded = placed(graph);
  EXPECT_EQ(loaded.input_names(), Names{"x"});
  EXPECT_EQ(names_in(nn::named_parameters(loaded)), (Names{"gain", "shift"}));
  EXPECT_EQ(names_in(loaded.state_dict()),
            (Names{"gain", "mask", "mean", "order", "shift", "var"}));
  for (const DType dtype : {DType::float64, DType::float16, DType::float32}) {
    loaded.to(dtype);
    const Tensor y = run(loaded, {full({1, 2, 2}, 3, on_device(dtype))})[0];
    EXPECT_TRUE(matches(y.detach(), full({1, 2, 80}, 9, on_device(dtype)), 0));
  }
}

TEST_P(OnnxImport, KeepsAMaskFiniteIn16Bits) {
  io::OnnxModel loaded =
      placed(initializer("lowest", scalar(-3.4e38)) + initializer("w", ones({2})) +
             node("Cast", {"hidden"}, {"real"}, integer("to", 1)) +
             node("Mul", {"real", "lowest"}, {"mask"}) + node("Add", {"mask", "w"}, {"scores"}) +
             node("Softmax", {"scores"}, {"y"}) + ports({"hidden"}, {"y"}));
  loaded.to(DType::float16);
  EXPECT_TRUE(near(run(loaded, {integers({0, 1})})[0], {1, 0}));
}

TEST_P(OnnxImport, DifferentiatesBranchesAndLoops) {
  const Bytes body = node("Mul", {"state", "w"}, {"next"}) +
                     node("Less", {"next", "limit"}, {"goes_on"}) +
                     ports({"turn", "going", "state"}, {"goes_on", "next", "turn"});
  const Bytes adding =
      node("Add", {"total", "item"}, {"sum"}) + ports({"total", "item"}, {"sum", "sum"});
  const io::OnnxModel loaded =
      placed(initializer("w", full({1}, 2)) + initializer("limit", scalar(10)) +
             initializer("none", whole(0)) + node("Less", {"x", "limit"}, {"is_small"}) +
             node("Loop", {"", "is_small", "x"}, {"grown", "turns"}, subgraph("body", body)) +
             node("If", {"is_small"}, {"y"},
                  subgraph("then_branch", ports({}, {"grown"})) +
                      subgraph("else_branch", node("Neg", {"x"}, {"n"}) + ports({}, {"n"}))) +
             node("Scan", {"none", "turns"}, {"", "sums"},
                  subgraph("body", adding) + integer("num_scan_inputs", 1) +
                      ints("scan_input_directions", {1})) +
             ports({"x"}, {"y", "sums"}));
  const Tensor x = leaf({1.5});
  const Tensors out = run(loaded, {x});
  EXPECT_TRUE(near(out[0], {12}));
  EXPECT_TRUE(near(out[1], {2, 3, 3}));
  out[0].backward();
  EXPECT_TRUE(near(x.grad(), {8}));
  EXPECT_TRUE(near(loaded.parameters().at(0).grad(), {18}));

  const Tensors unturned = run(loaded, {values({11})});
  EXPECT_TRUE(near(unturned[0], {-11}));
  EXPECT_EQ(unturned[1].numel(), 0);
}

// Each subgraph is run as it is, and with a Neg twice over that hides it.
TEST_P(OnnxImport, RecognisesSubgraphsWhateverTheirShapes) {
  const auto graph = [](const Shape& gain, const Shape& mask, int64_t axis, bool hides) {
    const auto link = [&](const std::string& from, const std::string& to) {
      return hides ? node("Neg", {from}, {from + "-"}) + node("Neg", {from + "-"}, {to})
                   : node("Identity", {from}, {to});
    };
    const Bytes last = ints("axes", {-1});
    manual_seed(1);
    Bytes weights = initializer("gain", randn(gain));
    weights += initializer("mask", randn(mask));
    weights += initializer("w", randn({4, 4}));
    return weights + initializer("two", scalar(2)) + initializer("eps", scalar(1e-3)) +
           initializer("one", scalar(1)) + initializer("half", scalar(0.5)) +
           initializer("root", scalar(std::sqrt(2))) + node("ReduceMean", {"x"}, {"m"}, last) +
           node("Sub", {"x", "m"}, {"c"}) + node("Pow", {"c", "two"}, {"p"}) +
           node("ReduceMean", {"p"}, {"v"}, last) + node("Add", {"v", "eps"}, {"ve"}) +
           node("Sqrt", {"ve"}, {"s0"}) + link("s0", "s") + node("Div", {"c", "s"}, {"n"}) +
           node("Mul", {"gain", "n"}, {"g"}) + node("Add", {"g", "gain"}, {"normed"}) +
           node("MatMul", {"normed", "w"}, {"q0"}) + link("q0", "q1") +
           node("Add", {"gain", "q1"}, {"q"}) +
           node("Transpose", {"x"}, {"k"}, ints("perm", {0, 2, 1})) +
           node("MatMul", {"q", "k"}, {"qk"}) + node("Div", {"qk", "two"}, {"scaled"}) +
           node("Add", {"scaled", "mask"}, {"scores"}) +
           node("Softmax", {"scores"}, {"a0"}, integer("axis", axis)) + link("a0", "a") +
           node("MatMul", {"a", "x"}, {"h"}) + node("Div", {"h", "root"}, {"d"}) +
           node("Erf", {"d"}, {"e0"}) + link("e0", "e") + node("Add", {"e", "one"}, {"gate"}) +
           node("Mul", {"h", "gate"}, {"twice"}) + node("Mul", {"twice", "half"}, {"y"}) +
           ports({"x"}, {"y", "c"});
  };
  const Tensor x = randn({2, 3, 4}, on_device());
  for (const auto& [gain, mask, axis] : {std::tuple<Shape, Shape, int64_t>{{4}, {3}, 2},
                                         {{3, 1}, {2, 1, 3}, -1},
                                         {{4}, {5, 1, 1, 3}, -1},
                                         {{1}, {3}, 1}}) {
    const io::OnnxModel found = placed(graph(gain, mask, axis, false), 11);
    const io::OnnxModel hidden = placed(graph(gain, mask, axis, true), 11);
    const Tensors actual = run(found, {x}), expected = run(hidden, {x});
    EXPECT_TRUE(matches(actual[0], expected[0], 1e-5));
    EXPECT_TRUE(matches(actual[1], expected[1], 1e-5));
    const Tensors ours = grad(sum(actual[0]), found.parameters());
    const Tensors theirs = grad(sum(expected[0]), hidden.parameters());
    for (std::size_t i = 0; i < 3; ++i) EXPECT_TRUE(matches(ours.at(i), theirs.at(i), 1e-4));
  }
  io::OnnxModel frozen = placed(graph({4}, {3}, 2, false), 11);
  frozen.set_requires_grad(false);
  const std::string tape = tape_as_text(frozen({x.detach().set_requires_grad()})[0]);
  // On a GPU, so small an attention is plain products.
  for (const char* op : {"layer_norm", "linear", device() == cpu() ? "attention" : "where", "gelu"})
    EXPECT_NE(tape.find(op), std::string::npos) << tape;
}

// Operators make positions and masks of their own, which must be on the right device. A node's
// first input is the model's, and the others are stored.
TEST_P(OnnxImport, GivesTheSameInEveryPlace) {
  struct Case {
    const char* type;
    Tensors inputs;
    Bytes attributes{};
    Names outputs{"y"};
  };
  const Tensor image = randn({1, 2, 5, 5}), rows = randn({5, 2, 3}), heads = randn({1, 2, 3, 4}),
               none;
  const Tensor small = randint(-9, 9, {3, 3}), boxes = rand({1, 6, 4});
  const std::vector<Case> cases{
      {"Div", {small, list({2, -3, 4})}},
      {"Mod", {small, list({2, -3, 4})}, integer("fmod", 1)},
      {"BitwiseXor", {small, list({2, -3, 4})}},
      {"Asinh", {image}},
      {"Slice", {image, list({-1}), list({0}), list({3}), list({-2})}},
      {"Pad", {image, list({0, 0, 7, 1, 0, 0, -1, 2})}, word("mode", "reflect")},
      {"Gather", {rows, list({-1, 0})}},
      {"GatherND", {rows, tensor({4, -1, 0, 0}, {2, 2})}},
      {"ScatterND", {rows, tensor({1, 1}, {2, 1}), randn({2, 2, 3})}, word("reduction", "max")},
      {"OneHot", {small, whole(4), tensor({0.5, 2.0}, {2})}},
      {"ReverseSequence", {rows, list({5, 2})}},
      {"Unique", {small}, integer("sorted", 0), {"y", "first", "inverse", "counts"}},
      {"TopK", {rows, list({2})}, "", {"y", "where"}},
      {"EyeLike", {small}, integer("k", 1)},
      {"ArgMax", {small}, integer("select_last_index", 1)},
      {"CumSum", {rows, whole(0)}, integer("exclusive", 1) + integer("reverse", 1)},
      {"Hardmax", {rows}},
      {"MatMul", {small, small}},
      {"Conv", {unsqueeze(image, 1), randn({3, 1, 2, 2, 2})}, word("auto_pad", "SAME_LOWER")},
      {"ConvTranspose",
       {unsqueeze(image, 1), randn({1, 2, 2, 2, 2}), randn({2})},
       ints("strides", {2, 1, 2})},
      {"MaxPool",
       {image},
       ints("kernel_shape", {2, 2}) + ints("dilations", {2, 1}),
       {"y", "where"}},
      {"AveragePool",
       {image},
       ints("kernel_shape", {2, 2}) + ints("strides", {2, 2}) + integer("ceil_mode", 1)},
      {"LSTM",
       {rows, randn({2, 8, 3}), randn({2, 8, 2}), randn({2, 16}), list({5, 2})},
       word("direction", "bidirectional"),
       {"y", "h", "c"}},
      {"GRU", {rows, randn({1, 6, 3}), randn({1, 6, 2}), none, list({0, 2})}, "", {"y", "h"}},
      {"Attention",
       {heads, heads, heads, randn({3, 2}), none, none, list({2})},
       integer("is_causal", 1)},
      {"Attention", {heads, heads, heads}, real("softcap", 2)},
      {"RotaryEmbedding", {heads, randn({5, 2}), randn({5, 2}), tensor({0, 4, 2}, {1, 3})}},
      {"Resize",
       {image, none, none, list({1, 2, 3, 8})},
       word("mode", "cubic") + integer("antialias", 1)},
      {"GridSample", {image, randn({1, 2, 3, 2})}, word("padding_mode", "reflection")},
      {"AffineGrid", {randn({1, 2, 3}), list({1, 1, 3, 2})}},
      {"RoiAlign", {image, tensor({0.5, 1.0, 3.0, 4.0}, {1, 4}), list({0})}},
      {"NonMaxSuppression", {boxes, rand({1, 2, 6}), whole(3), scalar(0.3)}},
      {"STFT", {randn({1, 20, 1}), whole(3), randn({6})}},
      {"DynamicQuantizeLinear", {rows}, "", {"y", "scale", "zero"}},
  };
  for (const auto& [type, inputs, attributes, outputs] : cases) {
    Names names{"x"};
    Bytes graph = ports(names, outputs);
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      names.push_back(inputs[i].defined() ? std::to_string(i) : "");
      if (inputs[i].defined()) graph += initializer(names[i], inputs[i]);
    }
    graph += node(type, names, outputs, attributes);
    const Tensors expected = load(model(graph))({inputs[0]});
    const Tensors actual = run(placed(graph), {inputs[0].to(device())});
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_EQ(actual[i].device(), device()) << type;
      EXPECT_TRUE(matches(actual[i].to(cpu()), expected[i], 1e-5)) << type;
    }
  }
}

TEST_P(OnnxImport, ChecksItsInputs) {
  io::save_onnx(model_path(), nn::Linear(3, 1), ones({2, 3}));
  io::OnnxModel loaded = io::load_onnx(model_path());
  loaded.to(device());
  EXPECT_TRUE(refuses([&] { loaded({}); }, "takes 1 inputs (\"input\"), but was given 0"));
  EXPECT_TRUE(refuses([&] { loaded({Tensor()}); }, "undefined"));
  EXPECT_TRUE(refuses(
      [&] {
        loaded({ones({2, 4}, on_device())});
      },
      "is [2, 4], but must be [any, 3]"));
  EXPECT_TRUE(refuses(
      [&] {
        loaded({integers({1, 2, 3}, {1, 3})});
      },
      "is int64, but must be float32"));
  if (device() != cpu()) {
    EXPECT_TRUE(refuses([&] { loaded({ones({2, 3})}); }, "is on cpu but the model is on cuda"));
  }
  EXPECT_TRUE(refuses([] { io::OnnxModel()({}); }, "never loaded"));

  const io::OnnxModel adding = placed(node("Add", {"a", "b"}, {"c"}, text(node_name, "mine")) +
                                      ports({"a", "b"}, {"c", "a"}));
  const Tensor a = values({1, 2});
  EXPECT_TRUE(refuses(
      [&] {
        adding({a, values({1, 2, 3})});
      },
      "the model's Add \"mine\": add: shapes"));
  adding({a, a})[1] += 1;
  EXPECT_TRUE(near(a, {1, 2}));
}

Bytes function(const std::string& name, const Bytes& nodes) {
  return text(model_function, text(function_name, name) + text(function_domain, "local") +
                                  texts(function_input, {"a"}) + texts(function_output, {"b"}) +
                                  nodes);
}
Bytes call(const std::string& name, const std::string& from, const std::string& to, int field,
           const Bytes& rest = "") {
  return node(name, {from}, {to}, text(node_domain, "local") + rest, field);
}

TEST_F(OnnxFile, InlinesFunctionsWithTheirAttributes) {
  const auto given = [](const char* name, const char* as) {
    return attribute(name, text(attribute_reference, as));
  };
  const Bytes functions =
      function("Leak", node("LeakyRelu", {"a"}, {"b"}, given("alpha", "slope"), function_node)) +
      function("Twice",
               call("Leak", "a", "t", function_node, given("slope", "first")) +
                   call("Leak", "t", "b", function_node) +
                   text(function_default, text(attribute_name, "first") +
                                              text(attribute_floats, raw(std::vector{3.F}))));
  const Bytes graph = call("Twice", "x", "y", graph_node, real("first", 50)) +
                      call("Twice", "x", "z", graph_node) + ports({"x"}, {"y", "z"});
  const Tensors out = load(model(graph) + functions)({tensor({-2.0, 1.0}, {2})});
  EXPECT_TRUE(near(out[0], {-1, 1}));
  EXPECT_TRUE(near(out[1], {-0.06, 1}));
}

TEST_F(OnnxFile, ListsAllThatIsUnsupportedAtOnce) {
  const Bytes branch = node("Hidden", {"x"}, {"h"}) + ports({}, {"h"});
  const Bytes graph = node("Zany", {"x"}, {"a"}) + node("Zany", {"a"}, {"b"}) +
                      node("Gelu", {"b"}, {"c"}, text(node_domain, "com.example")) +
                      node("Cast", {"c"}, {"d"}, integer("to", 8)) +
                      node("Relu", {"d"}, {"e"}, integer("novelty", 1)) +
                      node("If", {"e"}, {"y"}, subgraph("then_branch", branch)) +
                      ports({"x"}, {"y"});
  EXPECT_TRUE(is_refused(model(graph),
                         "model.onnx: uses what tapewind does not support: Cast to string, Hidden, "
                         "Relu with novelty, Zany, com.example.Gelu"));
}

TEST_F(OnnxFile, RefusesWhatIsDamaged) {
  const Bytes ends = ports({"x"}, {"y"});
  const Bytes sound = model(node("Relu", {"x"}, {"y"}) + ends);
  const auto with_weight = [&](const Shape& shape, const Bytes& elements) {
    return model(text(graph_initializer,
                      tensor_header("y", DType::float32, shape) + text(tensor_raw_data, elements)) +
                 ends);
  };
  EXPECT_TRUE(refuses([&] { io::load_onnx(folder.path() / "absent"); }, "absent: cannot be read"));
  EXPECT_TRUE(is_refused("", "is empty"));
  EXPECT_TRUE(is_refused("version https://git-lfs.github.com/spec/v1", "Git LFS"));
  EXPECT_TRUE(is_refused(sound.substr(0, 20), "cut short"));
  EXPECT_TRUE(is_refused(model(node("Relu", {"x"}, {"y"}) + ends, 1000), "operator set 1000"));
  EXPECT_TRUE(is_refused(model(node("Add", {"x"}, {"y"}) + ends), "lacks an input"));
  EXPECT_TRUE(is_refused(model(node("Relu", {"x"}, {"y"}) + node("Neg", {"x"}, {"y"}) + ends),
                         "defines \"y\" twice"));
  EXPECT_TRUE(is_refused(with_weight({2}, "1234"), "is 8 bytes, but has 4"));
  EXPECT_TRUE(is_refused(with_weight({1 << 20, 1 << 20}, "1234"), "but has 4"));
  EXPECT_TRUE(
      is_refused(with_weight({int64_t{1} << 40, int64_t{1} << 40}, ""), "too many elements"));
  EXPECT_TRUE(is_refused(with_weight({-1}, "1234"), "negative"));
}

TEST_F(OnnxFile, RefusesWhatIsCyclicOrOversized) {
  const Bytes ends = ports({"x"}, {"y"});
  EXPECT_TRUE(is_refused(model(node("Add", {"x", "y"}, {"z"}) + node("Neg", {"z"}, {"y"}) + ends),
                         "cycle"));
  const Bytes caller = model(call("0", "x", "y", graph_node) + ends);
  EXPECT_TRUE(is_refused(caller + function("0", call("1", "a", "b", function_node)) +
                             function("1", call("0", "a", "b", function_node)),
                         "calls itself"));

  Bytes doubling = function("50", node("Neg", {"a"}, {"b"}, "", function_node));
  for (int level = 0; level < 50; ++level) {
    const std::string next = std::to_string(level + 1);
    doubling += function(std::to_string(level),
                         call(next, "a", "t", function_node) + call(next, "t", "b", function_node));
  }
  EXPECT_TRUE(is_refused(caller + doubling, "too many nodes"));

  Bytes nested = ports({}, {"x"});
  for (int level = 0; level < 200; ++level)
    nested = node("If", {"x"}, {"y"}, subgraph("then_branch", nested)) + ports({}, {"y"});
  EXPECT_TRUE(is_refused(model(ports({"x"}, {}) + nested), "more than 64 deep"));

  std::filesystem::resize_file(model_path(), std::uintmax_t{3} << 30);
  EXPECT_TRUE(refuses([&] { io::load_onnx(model_path()); }, "larger than the 2 GiB"));
}

TEST_F(OnnxFile, ReadsExternalDataFromItsOwnFolderOnly) {
  namespace fs = std::filesystem;
  const auto external = [](const std::string& name, const std::string& location,
                           const std::string& offset) {
    const auto entry = [](const char* key, const std::string& value) {
      return text(tensor_external, text(entry_key, key) + text(entry_value, value));
    };
    return text(graph_initializer, tensor_header(name, DType::float32, {2}) +
                                       number(tensor_location, 1) + entry("location", location) +
                                       entry("offset", offset));
  };
  const auto kept_in = [&](const std::string& location, const std::string& offset = "4") {
    return model(external("y", location, offset) + ports({}, {"y"}));
  };
  const Bytes elements = raw(std::vector{1.F, 2.F, 3.F});
  const TemporaryFolder elsewhere;
  elsewhere.write("secret", elements);
  fs::create_directory(folder.path() / "inner");
  folder.write("inner/data", elements);

  EXPECT_TRUE(near(load(kept_in("inner/data"))({})[0], {2, 3}));
  const fs::path secret = elsewhere.path() / "secret";
  for (const fs::path& way : {secret, fs::relative(secret, folder.path())}) {
    EXPECT_TRUE(is_refused(kept_in(way.string()), "outside the model's folder")) << way;
  }
  EXPECT_TRUE(is_refused(kept_in("absent"), "\"absent\", which is missing"));
  EXPECT_TRUE(is_refused(kept_in("inner"), "is not a file"));
  EXPECT_TRUE(is_refused(kept_in("inner/data", "8"), "cut short"));
  EXPECT_TRUE(is_refused(kept_in("inner/data", "-4"), "offset or length is \"-4\""));
  Bytes greedy;
  for (int i = 0; i < 9; ++i) greedy += external(std::to_string(i), "inner/data", "0");
  EXPECT_TRUE(is_refused(model(greedy), "too many tensors that overlap"));

#if !defined(_WIN32)
  fs::create_symlink(secret, folder.path() / "link");
  fs::create_directory_symlink(elsewhere.path(), folder.path() / "door");
  for (const char* way : {"link", "door/secret"})
    EXPECT_TRUE(is_refused(kept_in(way), "outside the model's folder")) << way;
  // As in a model hub's cache.
  elsewhere.write("blob", kept_in("link"));
  fs::create_symlink(elsewhere.path() / "blob", folder.path() / "cached.onnx");
  EXPECT_TRUE(near(io::load_onnx(folder.path() / "cached.onnx")({})[0], {2, 3}));
#endif
}

}  // namespace
}  // namespace tapewind::test::proto
