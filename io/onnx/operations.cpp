#include "io/onnx/lowering.hpp"

namespace tapewind::detail::onnx {
namespace {

Attribute along(std::size_t axis) { return {"axis", static_cast<int64_t>(axis)}; }

// For the kinds that convert as they go.
std::string computed(const Lowering& at, std::size_t input) {
  return at.graph.cast(at.input(input), at.instruction.compute).name;
}
void give_computed(const Lowering& at, const std::string& name) {
  at.give({name, at.instruction.compute, at.output_shape()});
}

// Random numbers, and the kernels of backward passes.
void translate(const Lowering& at, const auto& /*operation*/) {
  at.graph.refuse("has no ONNX form");
}

void translate(const Lowering& at, const Random& /*operation*/) {
  at.graph.refuse("draws random numbers, which have no ONNX form; for dropout, call eval() first");
}

void translate(const Lowering& at, const Map& /*operation*/) { lower_formula(at, {}); }

void translate(const Lowering& at, const Matmul& /*operation*/) {
  const std::string product = at.graph.node("MatMul", {computed(at, 0), computed(at, 1)});
  lower_formula(at, Wire{product, at.instruction.compute, at.output_shape()});
}

void translate(const Lowering& at, const Reduce& reduce) {
  Graph& graph = at.graph;
  Wire x = graph.cast(at.input(0), at.instruction.compute);
  Integers axes;
  for (int64_t axis = 0; axis < std::ssize(x.shape); ++axis) {
    if (((reduce.axes >> axis) & 1) != 0) axes.push_back(axis);
  }
  const Attribute dropped{"keepdims", int64_t{0}};
  constexpr std::array operators{"ReduceSum", "ReduceMax", "ReduceMin", "ArgMax", "ArgMin"};
  const char* const name = operators.at(static_cast<std::size_t>(reduce.kind));
  if (finds_position(reduce.kind)) {
    return at.give(graph.node(name, {x.name}, {{"axis", axes.at(0)}, dropped}));
  }
  if (!axes.empty()) {
    x.name = reduce.kind == Reduce::Kind::sum
                 ? graph.node(name, {x.name, graph.integers({axes.begin(), axes.end()})}, {dropped})
                 : graph.node(name, {x.name}, {{"axes", axes}, dropped});
  }
  lower_formula(at, Wire{x.name, x.dtype, at.output_shape()});
}

void translate(const Lowering& at, const Softmax& softmax) {
  give_computed(at, at.graph.node(softmax.kind == Softmax::Kind::log ? "LogSoftmax" : "Softmax",
                                  {computed(at, 0)}, {along(softmax.axis)}));
}

void translate(const Lowering& at, const CrossEntropy& loss) {
  constexpr std::array totals{"mean", "sum", "none"};
  at.give(
      at.graph.node("SoftmaxCrossEntropyLoss", {computed(at, 0), at.input(1).name},
                    {{"ignore_index", at.integer(2).runs[0]},
                     {"reduction", std::string(totals[static_cast<std::size_t>(loss.total)])}}));
}

void translate(const Lowering& at, const Concat& concat) {
  Names parts;
  for (std::size_t part = 0; part < at.instruction.inputs.size(); ++part) {
    parts.push_back(at.input(part).name);
  }
  at.give(at.graph.node("Concat", parts, {along(concat.axis)}));
}

void scatter(const Lowering& at, const Wire& base, const Wire& places, const Wire& values,
             std::size_t axis, bool adds) {
  Graph& graph = at.graph;
  const Wire whole = graph.expand(graph.cast(base, values.dtype), at.output_shape());
  at.give(graph.node("ScatterElements",
                     {whole.name, graph.expand(places, values.shape).name, values.name},
                     {along(axis), {"reduction", std::string(adds ? "add" : "none")}}));
}

void translate(const Lowering& at, const SliceUpdate& update) {
  Graph& graph = at.graph;
  const Wire part = at.input(1);
  Wire places = graph.positions(part.shape[update.axis], update.axis, part.shape.size());
  places.name = graph.node("Mul", {places.name, graph.scalar(at.integer(3), DType::int64).name});
  places.name = graph.node("Add", {places.name, graph.scalar(at.integer(2), DType::int64).name});
  scatter(at, at.operand(0), places, part, update.axis, update.adds);
}

void translate(const Lowering& at, const ScatterAdd& add) {
  scatter(at, at.operand(2), at.operand(1), at.input(0), add.axis, true);
}

void translate(const Lowering& at, const Scatter& replace) {
  scatter(at, at.operand(2), at.operand(1), at.input(0), replace.axis, false);
}

void translate(const Lowering& at, const Gather& gather) {
  const Wire source = at.input(0);
  const Wire indices = at.operand(1);
  const Size count = at.output_shape()[gather.axis];
  Sizes of_whole_rows = source.shape;
  of_whole_rows[gather.axis] = count;
  const bool picks_rows = of_whole_rows == at.output_shape() &&
                          indices.shape[gather.axis] == count && product_of(indices.shape) == count;
  at.give(at.graph.node(
      picks_rows ? "Gather" : "GatherElements",
      {source.name, (picks_rows ? at.graph.reshape(indices, {count}) : at.input(1)).name},
      {along(gather.axis)}));
}

void translate(const Lowering& at, const Iota& /*operation*/) {
  const Sizes shape = at.output_shape();
  at.give(at.graph.reshape(at.graph.positions(product_of(shape), 0, 1), shape));
}

void translate(const Lowering& at, const Cumsum& cumsum) {
  Graph& graph = at.graph;
  Wire x = graph.cast(at.input(0), at.instruction.compute);
  x.name = graph.node("CumSum", {x.name, graph.scalar(Size(cumsum.axis), DType::int64).name},
                      {{"reverse", int64_t{cumsum.reverse}}});
  at.give(x);
}

void translate(const Lowering& at, const Sort& sort) {
  at.give(at.graph.add_node("TopK",
                            {computed(at, 0), at.graph.integers({at.output_shape().back()})},
                            {{"largest", int64_t{sort.descending}}}, 2)[1]);
}

// `shortened` takes from the padding at the end of each axis.
std::vector<Attribute> window_attributes(Sliding down, Sliding across, const Attribute& own,
                                         const Integers& shortened = {0, 0}) {
  return {{"strides", Integers{down.stride, across.stride}},
          {"pads", Integers{down.padding, across.padding, down.padding - shortened[0],
                            across.padding - shortened[1]}},
          {"dilations", Integers{down.dilation, across.dilation}},
          own};
}

int64_t fixed_side(const Lowering& at, const Size& size) {
  if (!size.is_fixed()) at.graph.refuse("has channels or sides that follow the batch size");
  return size.runs[0];
}

// Images may go on past their last window. ONNX Runtime gets `output_padding` wrong unless it is
// below the stride, so that part is taken from the padding, and the rest is zeros.
void transpose_convolution(const Lowering& at, Sliding down, Sliding across) {
  const Wire filters = at.input(0);
  const Wire responses = at.input(1);
  const Sizes images = at.output_shape();
  Integers shortened;
  Sizes zeros(8, 0);  // Before each axis, then after each.
  for (const std::size_t axis : {2U, 3U}) {
    const Sliding sliding = axis == 2 ? down : across;
    const int64_t last = sliding.position(fixed_side(at, responses.shape[axis]) - 1,
                                          fixed_side(at, filters.shape[axis]) - 1);
    const int64_t uncovered = fixed_side(at, images[axis]) - 1 - last;
    shortened.push_back(sliding.padding + std::min<int64_t>(uncovered, 0));
    zeros[4 + axis] = std::max<int64_t>(uncovered, 0);
  }
  const Attribute groups{"group", fixed_side(at, images[1] / filters.shape[1])};
  const std::string covered = at.graph.node("ConvTranspose", {responses.name, filters.name},
                                            window_attributes(down, across, groups, shortened));
  at.give(zeros == Sizes(8, 0) ? covered
                               : at.graph.node("Pad", {covered, at.graph.integers(zeros)}));
}

void translate(const Lowering& at, const Convolution& convolution) {
  if (convolution.result == Convolution::filters) at.graph.refuse("has no ONNX form");
  if (convolution.result == Convolution::x)
    return transpose_convolution(at, convolution.down, convolution.across);
  const Wire images = at.input(0);
  const Wire filters = at.input(1);
  const Attribute groups{"group", fixed_side(at, images.shape[1] / filters.shape[1])};
  at.give(at.graph.node("Conv", {images.name, filters.name},
                        window_attributes(convolution.down, convolution.across, groups)));
}

void translate(const Lowering& at, const MaxPool& pool) {
  give_computed(
      at, at.graph.node("MaxPool", {computed(at, 0)},
                        window_attributes(pool.down, pool.across,
                                          {"kernel_shape", Integers{pool.height, pool.width}})));
}

void translate(const Lowering& at, const Recurrent& layer) { lower_recurrent(at, layer); }

}  // namespace

void lower(const Lowering& at) {
  std::visit([&](const auto& operation) { translate(at, operation); }, at.instruction.operation);
}

}  // namespace tapewind::detail::onnx
