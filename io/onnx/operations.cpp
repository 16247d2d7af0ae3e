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

// The kernels of backward passes, and the orthogonal factorisations.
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

// Operator set 17 has no running product.
void translate(const Lowering& at, const LinearScan& /*operation*/) {
  Graph& graph = at.graph;
  if (at.has_array(1)) graph.refuse("has no ONNX form");
  const Wire factors = at.input(0);
  const Wire ones =
      graph.expand(graph.scalar(1.0, factors.dtype), {factors.shape[0], factors.shape[2]});
  const Subgraph body = graph.branch([&] {
    const Names turn{graph.branch_input(factors.dtype), graph.branch_input(factors.dtype)};
    return Ports(2, {graph.node("Mul", turn), factors.dtype, {}});
  });
  at.give(graph.add_node("Scan", {ones.name, factors.name},
                         {{"body", body},
                          {"num_scan_inputs", int64_t{1}},
                          {"scan_input_axes", Integers{1}},
                          {"scan_output_axes", Integers{1}}},
                         2)[1]);
}

// ONNX keeps a complex number's parts on a last axis, and only its inverse divides by the length.
void translate(const Lowering& at, const Fourier& fourier) {
  Graph& graph = at.graph;
  const bool is_inverse =
      fourier.kind == FourierKind::backward || fourier.kind == FourierKind::to_real;
  if (is_inverse != fourier.normalises) graph.refuse("has no ONNX form");
  const std::string last_axis = graph.integers({Size(2)});
  Names parts;
  for (std::size_t part = 0; part < at.instruction.inputs.size(); ++part) {
    parts.push_back(graph.node("Unsqueeze", {at.input(part).name, last_axis}));
  }
  Wire x{graph.node("Concat", parts, {along(2)}), at.instruction.compute, {}};
  const Size length =
      fourier.kind == FourierKind::to_real ? at.output_shape()[1] : View(at.array(0)).shape[1];
  if (fourier.kind == FourierKind::to_real) {
    // Each frequency counts for its mirror image too, whose own place is left empty.
    const Size count = View(at.array(0)).shape[1];
    const std::string twice = graph.node(
        "Mul", {graph.positions(count, 0, 2).name, graph.scalar(Size(2), DType::int64).name});
    const std::string rest = graph.node("Mod", {twice, graph.scalar(length, DType::int64).name});
    const Wire has_mirror = graph.cast({rest, DType::int64, {}}, DType::boolean);
    x.name = graph.node(
        "Add", {x.name, graph.node("Mul", {x.name, graph.cast(has_mirror, x.dtype).name})});
    x.name = graph.node("Pad", {x.name, graph.integers({0, 0, 0, 0, length - count, 0})});
  }
  const std::string y = graph.node("DFT", {x.name},
                                   {along(1),
                                    {"inverse", int64_t{is_inverse}},
                                    {"onesided", int64_t{fourier.kind == FourierKind::from_real}}});
  for (std::size_t part = 0; part < at.instruction.outputs.size(); ++part) {
    const Wire index = graph.scalar(Size(static_cast<int64_t>(part)), DType::int64);
    at.give(graph.node("Gather", {y, index.name}, {along(2)}), part);
  }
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
  if (!size.is_fixed()) at.graph.refuse("has channels or sides that follow a free axis");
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

// Long strides may give one count of windows in every run, and another later.
void require_windows_seen_to_vary(const Lowering& at) {
  const Sizes images = View(at.array(0)).shape;
  for (const std::size_t axis : {2U, 3U}) {
    if (images[axis].is_fixed() || !at.output_shape()[axis].is_fixed()) continue;
    at.graph.refuse("takes long strides along a free axis; give a longer example");
  }
}

void translate(const Lowering& at, const Convolution& convolution) {
  if (convolution.result == Convolution::filters) at.graph.refuse("has no ONNX form");
  if (convolution.result == Convolution::x)
    return transpose_convolution(at, convolution.down, convolution.across);
  require_windows_seen_to_vary(at);
  const Wire images = at.input(0);
  const Wire filters = at.input(1);
  const Attribute groups{"group", fixed_side(at, images.shape[1] / filters.shape[1])};
  at.give(at.graph.node("Conv", {images.name, filters.name},
                        window_attributes(convolution.down, convolution.across, groups)));
}

void translate(const Lowering& at, const MaxPool& pool) {
  require_windows_seen_to_vary(at);
  give_computed(
      at, at.graph.node("MaxPool", {computed(at, 0)},
                        window_attributes(pool.down, pool.across,
                                          {"kernel_shape", Integers{pool.height, pool.width}})));
}

void translate(const Lowering& at, const Recurrent& layer) { lower_recurrent(at, layer); }
void translate(const Lowering& at, const Cholesky& /*operation*/) { lower_cholesky(at); }
void translate(const Lowering& at, const Lu& /*operation*/) { lower_lu(at); }
void translate(const Lowering& at, const Solve& solve) { lower_solve(at, solve.factored); }
void translate(const Lowering& at, const Squarings& /*operation*/) { lower_squarings(at); }

}  // namespace

void lower(const Lowering& at) {
  std::visit([&](const auto& operation) { translate(at, operation); }, at.instruction.operation);
}

}  // namespace tapewind::detail::onnx
