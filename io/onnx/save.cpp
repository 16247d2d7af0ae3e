#include "io/atomic_file.hpp"
#include "io/file.hpp"
#include "io/onnx/lowering.hpp"
#include "io/onnx/ranges.hpp"
#include "ops/common/common.hpp"

namespace tapewind::detail::onnx {
namespace {

constexpr const char* saving = "save_onnx";

// The inputs', then the outputs'.
Names public_names(const std::vector<io::OnnxInput>& inputs, Names outputs, std::size_t count) {
  if (count == 0) fail("{}: the model has no output", saving);
  if (!outputs.empty() && outputs.size() != count) {
    fail("{}: there are {} names for {} outputs", saving, outputs.size(), count);
  }
  while (outputs.size() < count) {
    outputs.push_back(outputs.empty() ? "output" : fmt::format("output_{}", outputs.size()));
  }
  Names names;
  for (const io::OnnxInput& input : inputs) names.push_back(input.name);
  names.insert(names.end(), outputs.begin(), outputs.end());
  for (const std::string& name : names) {
    if (name.empty() || std::count(names.begin(), names.end(), name) > 1) {
      fail("{}: each input and output needs a name of its own, and \"{}\" is none", saving, name);
    }
  }
  return names;
}

Array input_of(const Range& range, std::size_t index) {
  return each_run(range.each(), [index](const Run* run) { return run->inputs[index].get(); });
}

// Adds the work of one range of sizes to the graph.
class RangeExporter {
 public:
  RangeExporter(Graph& graph, const Range& range, const Names& names, const StateDict& weight_names)
      : runs_(range.each()), graph_(graph), arrays_(graph, runs_, weight_names) {
    graph.follow(range.sizes);
    for (std::size_t index = 0; index < runs_[0]->inputs.size(); ++index) {
      const Array input = input_of(range, index);
      arrays_.define(input, {names[index], input[0]->dtype, View(input).shape});
    }
    for (const std::size_t index : needed_steps()) lower(enter(index));
    graph_.enter("the output");
    for (std::size_t index = 0; index < runs_[0]->outputs.size(); ++index) {
      outputs.push_back(graph_.port(arrays_.whole(output(index))));
    }
  }

  Ports outputs;

 private:
  Array output(std::size_t index) const {
    return each_run(runs_, [index](const Run* run) { return run->outputs[index].get(); });
  }

  Lowering enter(std::size_t index) {
    graph_.enter(runs_[0]->instructions[index].op);
    return {graph_, arrays_,
            each_run(runs_, [index](const Run* run) { return &run->instructions[index]; })};
  }

  std::set<std::size_t> needed_steps() {
    std::set<std::size_t> needed;
    const auto need = [&](const Array& array) {
      if (const std::optional<std::size_t> instruction = arrays_.producer_of(array))
        needed.insert(*instruction);
    };
    graph_.enter("the output");
    for (std::size_t index = 0; index < runs_[0]->outputs.size(); ++index) need(output(index));
    for (std::size_t index = runs_[0]->instructions.size(); index-- > 0;) {
      if (!needed.contains(index)) continue;
      const Lowering at = enter(index);
      for (std::size_t input = 0; input < at.instruction.inputs.size(); ++input) {
        if (at.has_array(input)) need(at.array(input));
      }
    }
    return needed;
  }

  PerRun<const Run*> runs_;
  Graph& graph_;
  Arrays arrays_;
};

class Exporter {
 public:
  Exporter(std::span<const Range> ranges, const std::vector<io::OnnxInput>& inputs,
           const FreeAxes& axes, const io::OnnxOptions& options)
      : axes_(axes),
        model_(last_traced(ranges)),
        names_(public_names(inputs, options.output_names, model_.runs[0]->outputs.size())),
        weight_names_(options.weight_names),
        graph_(names_, axes) {
    auto name = names_.begin();
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const Array input = input_of(model_, index);
      Port port = graph_.port({*name++, input[0]->dtype, View(input).shape});
      for (const FreeAxes::Use& use : axes.uses) {
        if (use.input == index) port.axes[use.axis] = {{}, use.free};
      }
      graph_.add_input(port);
    }
    for (Port& output : choose_among(ranges)) {
      output.axes = declared_[name - names_.begin() - std::ssize(inputs)];
      graph_.add_output(output, *name++);
    }
  }

  std::string model() const { return graph_.model(); }

 private:
  static const Range& last_traced(std::span<const Range> ranges) {
    const auto found = std::find_if(ranges.rbegin(), ranges.rend(),
                                    [](const Range& range) { return !range.is_refused(); });
    if (found == ranges.rend()) fail("{}: the model runs at too few sizes; {}", saving, remedy);
    return *found;
  }

  // The number of ranges below a size that parts them, and its axis. The most even cut wins.
  static std::pair<std::size_t, std::size_t> cut_among(std::span<const Range> ranges) {
    std::pair<std::size_t, std::size_t> best{};
    const auto evenness = [&](std::size_t count) { return std::min(count, ranges.size() - count); };
    for (std::size_t count = 1; count < ranges.size(); ++count) {
      for (std::size_t axis = 0; axis < most_free_axes; ++axis) {
        const int64_t size = ranges[count - 1].bounds.last[axis];
        const auto is_below = [&](const Range& range) { return range.bounds.last[axis] <= size; };
        const auto is_above = [&](const Range& range) { return range.bounds.first[axis] > size; };
        if (evenness(count) > evenness(best.first) &&
            std::ranges::all_of(ranges.first(count), is_below) &&
            std::ranges::all_of(ranges.subspan(count), is_above)) {
          best = {count, axis};
        }
      }
    }
    return best;
  }

  Ports choose_among(std::span<const Range> ranges) {
    if (ranges.size() == 1) return ranges[0].is_refused() ? refusal() : work_of(ranges[0]);
    const auto [count, axis] = cut_among(ranges);
    const auto low = ranges.first(count);
    Ports outputs;
    const Subgraph above = graph_.branch([&] { return choose_among(ranges.subspan(low.size())); });
    const Subgraph below = graph_.branch([&] { return outputs = choose_among(low); });
    graph_.enter(axes_.names[axis] + " size");
    const std::string last = graph_.scalar(Size(low.back().bounds.last[axis]), DType::int64).name;
    const Names results =
        graph_.add_node("If", {graph_.node("LessOrEqual", {graph_.free_size(axis), last})},
                        {{"then_branch", below}, {"else_branch", above}}, outputs.size());
    for (std::size_t index = 0; index < outputs.size(); ++index)
      outputs[index].name = results[index];
    return outputs;
  }

  Ports work_of(const Range& range) {
    const std::vector<ValueRef>& theirs = range.runs[0]->outputs;
    const std::vector<ValueRef>& usual = model_.runs[0]->outputs;
    const auto alike = [](const ValueRef& a, const ValueRef& b) {
      return a->rank() == b->rank() && a->dtype == b->dtype;
    };
    if (!std::equal(theirs.begin(), theirs.end(), usual.begin(), usual.end(), alike)) {
      fail("{}: the model has other kinds of output at {}; {}", saving,
           axes_.describe(extents_in(range.sizes, 0)), remedy);
    }
    Ports outputs = RangeExporter(graph_, range, names_, weight_names_).outputs;
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      if (index == declared_.size()) declared_.push_back(outputs[index].axes);
      for (std::size_t axis = 0; axis < declared_[index].size(); ++axis) {
        Port::Axis& so_far = declared_[index][axis];
        const Port::Axis& own = outputs[index].axes[axis];
        if (so_far != own && !(so_far.free && own.size && range.sizes[*so_far.free] == *own.size))
          so_far = {};
      }
    }
    return outputs;
  }

  // ONNX has no way to throw, but an index out of range is an error, which gives the node's name.
  Ports refusal() {
    graph_.enter(axes_.names == Names{"batch"} ? "the model cannot take this batch size"
                                               : "the model cannot take these sizes");
    const std::string failure = graph_.node("Gather", {graph_.integers({0}), graph_.free_size(0)});
    Ports outputs;
    for (const ValueRef& usual : model_.runs[0]->outputs) {
      outputs.push_back(
          {graph_.cast({failure, DType::int64, {}}, usual->dtype).name, usual->dtype, {}});
    }
    return outputs;
  }

  const FreeAxes& axes_;
  const Range& model_;  // Of the ranges that were traced, the one with the largest sizes.
  Names names_;
  const StateDict& weight_names_;
  Graph graph_;
  std::vector<std::vector<Port::Axis>> declared_;  // What holds of each output in every range.
};

}  // namespace
}  // namespace tapewind::detail::onnx

void tapewind::io::save_onnx(const std::filesystem::path& path, const Forward& forward,
                             const std::vector<OnnxInput>& inputs, const OnnxOptions& options) {
  using namespace detail::onnx;
  detail::require_callable(saving, forward);
  const FreeAxes axes(inputs);
  const std::vector<Range> ranges = trace(forward, inputs, axes);
  const Exporter exporter(ranges, inputs, axes, options);
  detail::naming_file(path, [&] {
    detail::AtomicFile file(path);
    file.write(exporter.model());
    file.commit();
  });
}
