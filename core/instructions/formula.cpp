#include "core/instructions/formula.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/instructions/term.hpp"
#include "core/support/fail.hpp"

namespace tapewind::detail {
namespace {

std::span<const Register> operands_of(const Node& node) {
  return std::span(node.operands).first(operand_count(node.fn));
}

}  // namespace

Formula::Formula(std::size_t input_count, std::vector<Node> nodes, std::vector<Register> results)
    : hash_(input_count),
      input_count_(input_count),
      nodes_(std::move(nodes)),
      results_(std::move(results)) {
  if (input_count_ > max_inputs || nodes_.size() > max_nodes || results_.size() > max_results) {
    fail("formula: {} inputs, {} nodes and {} results are more than a kernel takes", input_count_,
         nodes_.size(), results_.size());
  }
  for (const Node& node : nodes_) {
    hash_ = mix_hash(hash_, static_cast<std::uint64_t>(node.fn));
    hash_ = mix_hash(hash_, std::bit_cast<std::uint64_t>(node.constant));
    for (const Register operand : node.operands) hash_ = mix_hash(hash_, operand);
  }
  for (const Register result : results_) hash_ = mix_hash(hash_, result);
}

bool Formula::uses(std::size_t input) const {
  const auto names_it = [&](std::span<const Register> registers) {
    return std::find(registers.begin(), registers.end(), input) != registers.end();
  };
  return names_it(results_) || std::any_of(nodes_.begin(), nodes_.end(), [&](const Node& node) {
           return names_it(operands_of(node));
         });
}

Formula Formula::without_unused_inputs() const {
  std::size_t used = 0;
  for (std::size_t input = 0; input < input_count_; ++input) used += uses(input) ? 1 : 0;
  FormulaBuilder builder(used);
  std::vector<Term> arguments(input_count_);
  for (std::size_t input = 0, next = 0; input < input_count_; ++input) {
    if (uses(input)) arguments[input] = builder.input(next++);
  }
  return builder.finish(builder.call(*this, arguments));
}

const char* function_name(Fn fn) {
  constexpr std::array names{
      "constant",   "negate",     "abs",       "sign",      "relu",     "as_bfloat16",
      "as_float16", "exp",        "log",       "sqrt",      "sin",      "cos",
      "tanh",       "sigmoid",    "log1p",     "expm1",     "lgamma",   "erf",
      "floor",      "round",      "add",       "subtract",  "multiply", "divide",
      "pow",        "remainder",  "polygamma", "atan2",     "maximum",  "minimum",
      "less",       "less_equal", "equal",     "not_equal", "commit",   "where"};
  static_assert(names.size() == static_cast<std::size_t>(Fn::where) + 1);
  return names.at(static_cast<std::size_t>(fn));
}

Term Term::node(Fn fn, Term a, Term b, Term c) {
  for (const Term& operand : {a, b, c}) {
    if (operand.builder_ != nullptr) return operand.builder_->node(fn, {a, b, c});
  }
  fail("formula: a node needs an operand that is not a literal");
}

Term FormulaBuilder::node(Fn fn, const std::array<Term, 3>& operands) {
  Node node{.fn = fn};
  for (std::size_t i = 0; i < operand_count(fn); ++i) node.operands[i] = register_of(operands[i]);
  return {this, intern(node)};
}

PooledVector<Term> FormulaBuilder::call(const Formula& callee, std::span<const Term> arguments) {
  PooledVector<Term> terms;
  terms.reserve(arguments.size() + callee.nodes().size());
  terms.assign(arguments.begin(), arguments.end());
  for (const Node& copied : callee.nodes()) {
    std::array<Term, 3> operands;
    std::transform(operands_of(copied).begin(), operands_of(copied).end(), operands.begin(),
                   [&](Register operand) { return terms[operand]; });
    terms.push_back(copied.fn == Fn::constant ? copied.constant : node(copied.fn, operands));
  }
  PooledVector<Term> results;
  for (const Register result : callee.results()) results.push_back(terms[result]);
  return results;
}

Formula FormulaBuilder::finish(std::span<const Term> results) {
  std::vector<Register> outputs(results.size());
  std::transform(results.begin(), results.end(), outputs.begin(),
                 [&](Term result) { return register_of(result); });

  PooledVector<bool> needed(input_count_ + nodes_.size());
  for (const Register output : outputs) needed[output] = true;
  for (std::size_t index = needed.size(); index-- > input_count_;) {
    if (!needed[index]) continue;
    for (const Register operand : operands_of(nodes_[index - input_count_])) needed[operand] = true;
  }

  std::vector<Node> kept;
  kept.reserve(nodes_.size());
  PooledVector<Register> renamed(needed.size());
  for (std::size_t index = 0; index < needed.size(); ++index) {
    renamed[index] = static_cast<Register>(std::min(index, input_count_ + kept.size()));
    if (index < input_count_ || !needed[index]) continue;
    Node& node = kept.emplace_back(nodes_[index - input_count_]);
    for (Register& operand : node.operands) operand = renamed[operand];
  }
  for (Register& output : outputs) output = renamed[output];
  return {input_count_, std::move(kept), std::move(outputs)};
}

Register FormulaBuilder::register_of(Term term) {
  return term.builder_ != nullptr ? static_cast<Register>(term.index_)
                                  : intern({.constant = term.literal_});
}

Register FormulaBuilder::intern(const Node& node) {
  const auto position =
      static_cast<std::size_t>(std::find(nodes_.begin(), nodes_.end(), node) - nodes_.begin());
  if (input_count_ + position > std::numeric_limits<Register>::max()) {
    fail("formula: too many nodes");
  }
  if (position == nodes_.size()) nodes_.push_back(node);
  return static_cast<Register>(input_count_ + position);
}

const Formula& addition_formula() {
  return formula([](Term a, Term b) { return a + b; });
}

const Formula& moments_formula() {
  return formula([](Term x, Term origin) {
    return std::array{x - origin, (x - origin) * (x - origin)};
  });
}

const Formula& identity_formula() {
  return formula([](Term x) { return x; });
}

}  // namespace tapewind::detail
