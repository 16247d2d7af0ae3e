// From a file's messages to a Program.
#include <algorithm>
#include <cstring>
#include <set>
#include <unordered_map>

#include "io/onnx/load/operator.hpp"
#include "io/onnx/load/program.hpp"
#include "io/onnx/load/tensors.hpp"
#include "tapewind/factories.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

constexpr std::uint64_t largest_file = std::uint64_t{1} << 31;  // As for any protocol buffer.
constexpr std::size_t deepest_nesting = 64;
// Functions that call each other can make a short file stand for any number of nodes.
constexpr std::size_t most_inlined_bytes = std::size_t{32} << 20;
constexpr std::size_t bytes_per_node = 128;

bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

// Of the standard operators.
std::optional<int64_t> opset_in(const std::vector<Message>& imports) {
  for (const Message& import : imports) {
    if (!is_standard(import.text(field::opset_domain))) continue;
    const int64_t version = import.integer(field::opset_version);
    if (version < 1 || version > 99) fail("uses operator set {}, which does not exist", version);
    return version;
  }
  return {};
}

// The names that a graph or a function's body can see.
struct Scope {
  // An attribute that a function was given, and where it was written.
  struct Argument {
    Message attribute;
    const Scope* scope;
  };

  Slot find(std::string_view name) const {
    if (name.empty()) return no_slot;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      const auto found = scope->slots.find(name);
      if (found != scope->slots.end()) return found->second;
    }
    fail("uses {} before anything computes it: the graph has a cycle, or lacks a node",
         excerpt(name));
  }

  void bind(std::string_view name, Slot slot) {
    if (!name.empty() && !slots.emplace(name, slot).second) fail("defines {} twice", excerpt(name));
  }

  // Nothing if it refers to an argument that was left out.
  std::optional<Argument> resolve(const Message& attribute) const {
    const std::string_view reference = attribute.text(field::attribute_reference);
    if (reference.empty()) return Argument{attribute, this};
    if (outer != nullptr) return outer->resolve(attribute);
    const auto found = arguments.find(reference);
    return found != arguments.end() ? std::optional(found->second) : std::nullopt;
  }

  const Scope* outer;
  int64_t opset;
  std::unordered_map<std::string_view, Slot> slots{};
  std::unordered_map<std::string_view, Argument> arguments{};
};

class Reader {
 public:
  Reader(const std::filesystem::path& path, const Message& model)
      : tensors_(path), inlining_budget_(most_inlined_bytes + 4 * model.size()) {
    if (!model.has(field::model_graph)) fail("has no graph, so it is not an ONNX model");
    const std::vector<Message> imports = model.messages(field::model_opset);
    if (imports.empty()) fail("names no operator set, so it is cut short or not an ONNX model");
    for (const Message& function : model.messages(field::model_function)) {
      functions_.emplace(
          FunctionName{function.text(field::function_domain), function.text(field::function_name),
                       function.text(field::function_overload)},
          function);
    }
    const Scope top{nullptr, opset_in(imports).value_or(0)};
    program.main = read_graph(model.message(field::model_graph), top);
    if (program.main.outputs.empty()) fail("has no output");
    if (!unsupported_.empty()) refuse_unsupported();
  }

  Program program;

 private:
  using FunctionName = std::array<std::string_view, 3>;

  [[noreturn]] void refuse_unsupported() const {
    std::string list;
    for (const std::string& item : unsupported_) list += (list.empty() ? "" : ", ") + item;
    fail("uses what tapewind does not support: {}", list);
  }

  static std::string shown(std::string_view name) {
    const std::string quoted = excerpt(name);
    return quoted.substr(1, quoted.size() - 2);
  }

  Slot define(Scope& scope, std::string_view name) {
    if (name.empty()) return no_slot;
    scope.bind(name, program.slot_count);
    return program.slot_count++;
  }

  void descend() {
    if (++depth_ > deepest_nesting) {
      fail("nests graphs and functions more than {} deep", deepest_nesting);
    }
  }

  void store(Scope& scope, std::string_view name, Tensor tensor, bool is_initializer) {
    if (name.empty()) fail("stores a tensor that has no name");
    program.stored.push_back(
        {define(scope, name), std::string(name), std::move(tensor), is_initializer});
  }

  Tensor read_tensor(const Message& message) {
    Tensor tensor = tensors_.read(message);
    if (!tensor.defined()) {
      unsupported_.insert("tensors of " + type_name(message.integer(field::tensor_type)));
    }
    return tensor;
  }

  Port read_port(const Message& value, Slot slot) {
    const Message type = value.message(field::value_type);
    const Message tensor = type.message(field::type_tensor);
    const int64_t code = tensor.integer(field::type_element);
    Port port{slot, std::string(value.text(field::value_name)), dtype_for(code)};
    if (slot == no_slot && depth_ == 1) fail("has an input or output that has no name");
    if (!port.dtype && depth_ == 1 && type.size() != 0) {
      unsupported_.insert(code != 0 ? "inputs or outputs of " + type_name(code)
                                    : "inputs or outputs that are not tensors");
    }
    if (!tensor.has(field::type_shape)) return port;
    port.shape.emplace();
    for (const Message& axis : tensor.message(field::type_shape).messages(field::shape_dim)) {
      port.shape->push_back(axis.has(field::dim_value) ? axis.integer(field::dim_value) : -1);
    }
    return port;
  }

  Block read_graph(const Message& graph, const Scope& outer) {
    descend();
    Block block;
    Scope scope{&outer, outer.opset};
    if (graph.has(field::graph_sparse_initializer)) {
      unsupported_.insert("sparse tensors");
      refuse_unsupported();
    }
    for (const Message& tensor : graph.messages(field::graph_initializer)) {
      store(scope, tensor.text(field::tensor_name), read_tensor(tensor), true);
    }
    const Slot first_input = program.slot_count;
    for (const Message& input : graph.messages(field::graph_input)) {
      // Older files list their weights among the inputs.
      const std::string_view name = input.text(field::value_name);
      if (scope.slots.contains(name) && scope.find(name) < first_input) continue;
      block.inputs.push_back(read_port(input, define(scope, name)));
    }
    for (const Message& node : graph.messages(field::graph_node)) read_node(node, scope, block);
    for (const Message& output : graph.messages(field::graph_output)) {
      block.outputs.push_back(read_port(output, scope.find(output.text(field::value_name))));
    }
    --depth_;
    return block;
  }

  void read_node(const Message& message, Scope& scope, Block& block) {
    const std::string_view domain = message.text(field::node_domain);
    const std::string_view type = message.text(field::node_type);
    if (type.empty()) fail("has a node with no operator");
    const auto function = functions_.find({domain, type, message.text(field::node_overload)});
    if (function != functions_.end()) return inline_call(message, function->second, scope, block);

    Node node;
    node.name = message.text(field::node_name);
    node.opset = scope.opset;
    for (const std::string_view name : message.texts(field::node_input)) {
      node.inputs.push_back(scope.find(name));
    }
    for (const Message& attribute : message.messages(field::node_attribute)) {
      if (const std::optional<Scope::Argument> given = scope.resolve(attribute)) {
        read_attribute(attribute.text(field::attribute_name), *given, scope, node);
      }
    }
    const std::vector<std::string_view> outputs = message.texts(field::node_output);
    if (is_standard(domain) && outputs.size() == 1) {
      if (type == "Constant") return store(scope, outputs[0], constant_of(node), false);
      if (type == "Identity" && node.inputs.size() == 1) {
        return scope.bind(outputs[0], node.inputs[0]);
      }
    }
    for (const std::string_view name : outputs) node.outputs.push_back(define(scope, name));
    node.op = is_standard(domain) ? find_operator(type) : nullptr;
    if (node.op == nullptr) {
      unsupported_.insert(is_standard(domain) ? shown(type) : shown(domain) + "." + shown(type));
      return;
    }
    check(node);
    block.nodes.push_back(std::move(node));
  }

  void read_attribute(std::string_view name, const Scope::Argument& given, const Scope& scope,
                      Node& node) {
    const Message& message = given.attribute;
    if (given.scope != &scope) spend(message.size());
    Attribute& attribute = node.attributes.emplace_back(Attribute{std::string(name)});
    if (message.has(field::attribute_graph)) {
      node.blocks.push_back(read_graph(message.message(field::attribute_graph), *given.scope));
      node.blocks.back().name = name;
    }
    if (message.has(field::attribute_tensor)) {
      attribute.tensor = read_tensor(message.message(field::attribute_tensor));
    }
    const auto one_or_many = [&](int one, int many) { return message.has(one) ? one : many; };
    attribute.integers = message.integers(one_or_many(field::attribute_int, field::attribute_ints));
    for (const std::string_view text :
         message.texts(one_or_many(field::attribute_string, field::attribute_strings))) {
      attribute.texts.emplace_back(text);
    }
    const std::string reals =
        message.reals(one_or_many(field::attribute_float, field::attribute_floats));
    for (std::size_t at = 0; at + sizeof(float) <= reals.size(); at += sizeof(float)) {
      float real = 0;
      std::memcpy(&real, &reals[at], sizeof(float));
      attribute.reals.push_back(real);
    }
    // Some writers leave out a number that is 0.
    const int64_t type = message.integer(field::attribute_type);
    if (type == 1) attribute.reals.resize(1);
    if (type == 2) attribute.integers.resize(1);
  }

  Tensor constant_of(const Node& node) {
    if (node.attributes.size() != 1) fail("has a Constant that has no value, or several");
    const auto& [name, integers, reals, texts, value] = node.attributes[0];
    const Shape shape = name.ends_with('s') ? Shape{-1} : Shape{};
    if (name.starts_with("value_int")) return tensor(integers, shape);
    if (name.starts_with("value_float")) {
      return tensor(std::vector<float>(reals.begin(), reals.end()), shape);
    }
    if (name != "value") unsupported_.insert("Constant with " + shown(name));
    if (!value.defined() && unsupported_.empty()) fail("has a Constant whose value is no tensor");
    return value;
  }

  void check(const Node& node) {
    const Operator& op = *node.op;
    if (node.opset < op.since) {
      unsupported_.insert(fmt::format("{} of operator set {}", op.type, node.opset));
      return;
    }
    for (const Attribute& attribute : node.attributes) {
      const std::string& name = attribute.name;
      const bool is_type = name == "to" || name.ends_with("dtype") || name == "output_datatype";
      const int64_t code = is_type && !attribute.integers.empty() ? attribute.integers[0] : 0;
      if (!op.takes(name)) {
        unsupported_.insert(fmt::format("{} with {}", op.type, shown(name)));
      } else if (code != 0 && !dtype_for(code)) {
        unsupported_.insert(fmt::format("{} to {}", op.type, type_name(code)));
      }
    }
    if (const char* objection = objection_to(node))
      unsupported_.insert(fmt::format("{} with {}", op.type, objection));
    const std::size_t count = node.inputs.size();
    const auto given = std::find(node.inputs.begin(), node.inputs.end(), no_slot);
    if (static_cast<std::size_t>(given - node.inputs.begin()) < op.required_inputs()) {
      fail("its {} {} lacks an input", op.type, excerpt(node.name));
    }
    if (count > 0 && op.kind_of(count - 1) == 0) {
      unsupported_.insert(fmt::format("{} with {} inputs", op.type, count));
    }
  }

  void spend(std::size_t bytes) {
    if (bytes > inlining_budget_) fail("has functions that expand to too many nodes");
    inlining_budget_ -= bytes;
  }

  void inline_call(const Message& call, const Message& function, Scope& caller, Block& block) {
    const std::string name = excerpt(function.text(field::function_name));
    if (!inlining_.insert(&function).second) fail("its function {} calls itself", name);
    descend();
    const std::vector<Message> nodes = function.messages(field::function_node);
    spend(function.size() + bytes_per_node * (nodes.size() + 1));

    Scope scope{nullptr, opset_in(function.messages(field::function_opset)).value_or(caller.opset)};
    for (const Message& attribute : call.messages(field::node_attribute)) {
      if (const std::optional<Scope::Argument> given = caller.resolve(attribute)) {
        scope.arguments.emplace(attribute.text(field::attribute_name), *given);
      }
    }
    for (const Message& attribute : function.messages(field::function_default)) {
      scope.arguments.emplace(attribute.text(field::attribute_name),
                              Scope::Argument{attribute, &scope});
    }
    const auto inputs = function.texts(field::function_input);
    const auto outputs = function.texts(field::function_output);
    const auto arguments = call.texts(field::node_input);
    const auto results = call.texts(field::node_output);
    if (arguments.size() > inputs.size() || results.size() > outputs.size()) {
      fail("calls its function {} with too many inputs or outputs", name);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      scope.bind(inputs[i], i < arguments.size() ? caller.find(arguments[i]) : no_slot);
    }
    for (const Message& node : nodes) read_node(node, scope, block);
    for (std::size_t i = 0; i < results.size(); ++i)
      caller.bind(results[i], scope.find(outputs[i]));
    inlining_.erase(&function);
    --depth_;
  }

  TensorReader tensors_;
  std::map<FunctionName, Message> functions_;
  std::set<const Message*> inlining_;
  std::size_t inlining_budget_;
  std::size_t depth_ = 0;
  std::set<std::string> unsupported_;
};

}  // namespace

const Attribute* Node::attribute(std::string_view wanted) const {
  for (const Attribute& candidate : attributes) {
    if (candidate.name == wanted) return &candidate;
  }
  return nullptr;
}

Program read_program(const std::filesystem::path& path) {
  SizedFile file(path);
  refuse_if_mistaken(file.start(), "an ONNX model");
  if (file.remaining() >= largest_file) {
    fail("is larger than the 2 GiB that an ONNX file holds; larger models keep external data");
  }
  const std::string bytes = file.read(file.remaining());
  return std::move(Reader(path, Message(bytes)).program);
}

}  // namespace tapewind::detail::onnx::loading
