#include "backends/cuda/jit/source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace tapewind::detail::cuda_backend {
namespace {

const char* name_of(DType dtype) {
  constexpr std::array names{"bool",     "unsigned char", "int",   "Size",
                             "BFloat16", "Float16",       "float", "double"};
  return names.at(static_cast<std::size_t>(dtype));
}

std::string type_of(FormulaSignature::Slot slot, int rank) {
  if (slot.access == Access::number) return fmt::format("Number<{}>", name_of(slot.dtype));
  constexpr std::array accesses{"strided", "packed", "repeated"};
  return fmt::format("Array<{}, {}, Access::{}>", name_of(slot.dtype), rank,
                     accesses.at(static_cast<std::size_t>(slot.access)));
}

std::string expression_of(const Node& node) {
  if (node.fn == Fn::constant) return fmt::format("convert<T>({:a})", node.constant);
  return fmt::format("fn::{}(r{}{})", function_name(node.fn),
                     fmt::join(std::span(node.operands).first(operand_count(node.fn)), ", r"),
                     node.fn == Fn::commit ? ", inputs.faulted" : "");
}

// The struct that kernels/elementwise.cuh describes.
std::string formula_source(const std::string& name, const Formula& formula,
                           const FormulaSignature& signature) {
  std::string fields;
  std::string loads;
  std::string statements;
  std::string stores;
  const auto* slot = signature.slots.begin();
  std::size_t next = 0;
  for (; next < formula.input_count(); ++next) {
    statements += fmt::format("      const T r{0} = inputs.values[{0}][i];\n", next);
    if (next == 0 && signature.is_epilogue) continue;
    fields += fmt::format("  {} input{};\n", type_of(*slot++, signature.rank), next);
    loads += fmt::format("    input{0}.load(at, inputs.values[{0}]);\n", next);
  }
  for (const Node& node : formula.nodes()) {
    statements += fmt::format("      const T r{} = {};\n", next++, expression_of(node));
  }
  for (std::size_t result = 0; result < formula.results().size(); ++result) {
    fields += fmt::format("  {} output{};\n", type_of(*slot++, signature.rank), result);
    statements += fmt::format("      results[{}][i] = r{};\n", result, formula.results()[result]);
    stores += fmt::format("    output{0}.store(at, results[{0}]);\n", result);
  }
  if (reads_faults(formula)) {
    fields += "  const Faults* faults;\n";
    loads += "    inputs.faulted = faults->raised != 0;\n";
  }
  return fmt::format(R"(struct {name} {{
  using T = {type};
  static constexpr int rank = {rank}, input_count = {inputs}, result_count = {results};
{fields}
  template <class At, int Width>
  KERNEL void load(const At& at, Inputs<{name}, Width>& inputs) const {{
{loads}  }}
  template <int Width>
  KERNEL void evaluate(const Inputs<{name}, Width>& inputs, Pack<T, Width>* results) const {{
#pragma unroll
    for (int i = 0; i < Width; ++i) {{
{statements}    }}
  }}
  template <class At, int Width>
  KERNEL void store(const At& at, const Pack<T, Width>* results) const {{
{stores}  }}
  template <class At, int Width>
  KERNEL void finish(const At& at, const Inputs<{name}, Width>& inputs) const {{
    Pack<T, Width> results[result_count];
    evaluate(inputs, results);
    store(at, results);
  }}
}};
)",
                     fmt::arg("name", name), fmt::arg("type", name_of(signature.compute)),
                     fmt::arg("rank", signature.rank), fmt::arg("inputs", formula.input_count()),
                     fmt::arg("results", formula.results().size()), fmt::arg("fields", fields),
                     fmt::arg("loads", loads), fmt::arg("statements", statements),
                     fmt::arg("stores", stores));
}

std::string text_of(TemplateArgument argument, const std::string& formula_name) {
  using Kind = TemplateArgument::Kind;
  switch (argument.kind) {
    case Kind::truth:
      return argument.value != 0 ? "true" : "false";
    case Kind::enumerator:
      return fmt::format("Enumerator{{{}}}", argument.value);
    case Kind::type:
      return name_of(static_cast<DType>(argument.value));
    case Kind::index:
      return argument.value == 32 ? "unsigned" : "Word";
    case Kind::formula:
      return formula_name;
    default:
      return std::to_string(argument.value);
  }
}

std::string entry_source(const std::set<std::string_view>& kernels, const BlockShape& block,
                         std::size_t word_count, const std::string& statements) {
  return fmt::format(
      "extern \"C\" __global__ void __launch_bounds__({}{}){}\n"
      "tapewind_{}(const __grid_constant__ Words<{}> passed) {{\n"
      "  follow_previous_kernel();\n{}}}\n",
      block.threads,
      block.min_blocks_per_sm != 0 ? fmt::format(", {}", block.min_blocks_per_sm) : "",
      block.cluster != 1 ? fmt::format(" __cluster_dims__({}, 1, 1)", block.cluster) : "",
      fmt::join(kernels, "_"), word_count, statements);
}

}  // namespace

std::string body_source(const Body& body, std::size_t number) {
  const std::string formula_name = fmt::format("Formula{}", number);
  std::string text = fmt::format("#include \"{}\"\n", body.kernel->file);
  if (body.formula != nullptr) text += formula_source(formula_name, *body.formula, body.signature);
  text += fmt::format("using Body{} = {}", number, body.kernel->name);
  for (std::size_t i = 0; i < body.argument_count; ++i) {
    text += (i == 0 ? "<" : ", ") + text_of(body.arguments[i], formula_name);
  }
  return text + (body.argument_count != 0 ? ">;\n" : ";\n");
}

std::string general_source(const Call& call) {
  return body_source(call.body, 0) + entry_source({call.body.kernel->trace_name}, call.body.block,
                                                  std::max(call.arguments().size(), call.body.room),
                                                  "  run_body<Body0>(passed.words, blockIdx.x);\n");
}

bool are_alike(const Call& a, const Call& b) {
  const auto agree = [](const Call::Argument& x, const Call::Argument& y) {
    return x.is_fixed == y.is_fixed && (!x.is_fixed || x.word.value() == y.word.value());
  };
  return a.blocks == b.blocks && a.body == b.body &&
         std::equal(a.arguments().begin(), a.arguments().end(), b.arguments().begin(),
                    b.arguments().end(), agree);
}

std::string merged_source(std::span<const CallGroup> groups) {
  std::string bodies;
  std::set<std::string_view> kernels;
  std::string statements = "  unsigned block = blockIdx.x;\n";
  std::size_t first_word = 0;
  BlockShape block = groups.front().front().body.block;
  for (std::size_t number = 0; number < groups.size(); ++number) {
    const CallGroup& group = groups[number];
    const Call& call = group.front();
    std::vector<std::string> words;
    std::size_t passed = 0;
    for (const Call::Argument& argument : call.arguments_before_table()) {
      words.push_back(argument.is_fixed ? fmt::format("{}U", argument.word.value())
                                        : fmt::format("own[{}]", passed++));
    }
    const std::string table = call.table_size() != 0 ? fmt::format(", own + {}", passed) : "";
    passed += call.table_size();
    bodies += body_source(call.body, number);
    kernels.insert(call.body.kernel->trace_name);
    const int min_blocks_per_sm = call.body.block.min_blocks_per_sm;
    if (block.min_blocks_per_sm == 0 ||
        (min_blocks_per_sm != 0 && min_blocks_per_sm < block.min_blocks_per_sm))
      block.min_blocks_per_sm = min_blocks_per_sm;
    statements += fmt::format(R"(  if (block < {total}U) {{
    const Word* own = passed.words + {first} + block / {blocks}U * {passed};
    const Word words[] = {{{words}}};
    return run_body<Body{number}>(words, block % {blocks}U{table});
  }}
  block -= {total}U;
)",
                              fmt::arg("total", call.blocks * std::ssize(group)),
                              fmt::arg("first", first_word), fmt::arg("blocks", call.blocks),
                              fmt::arg("passed", passed), fmt::arg("words", fmt::join(words, ", ")),
                              fmt::arg("number", number), fmt::arg("table", table));
    first_word += passed * group.size();
  }
  return bodies + entry_source(kernels, block, first_word, statements);
}

}  // namespace tapewind::detail::cuda_backend
