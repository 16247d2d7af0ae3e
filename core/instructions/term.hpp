// Writing formulas as ordinary C++:
//
//   formula([](Term weight, Term grad, Term rate) { return weight - rate * grad; })
#pragma once

#include <array>
#include <concepts>
#include <span>
#include <tuple>
#include <utility>

#include "core/instructions/formula.hpp"
#include "core/support/pool.hpp"

namespace tapewind::detail {

class FormulaBuilder;

// A scalar in a formula under construction, or a literal on its way into one.
class Term {
 public:
  Term(double literal = 0) : literal_(literal) {}

  friend Term operator-(Term x) { return node(Fn::negate, x); }
  friend Term abs(Term x) { return node(Fn::abs, x); }
  friend Term sign(Term x) { return node(Fn::sign, x); }
  friend Term relu(Term x) { return node(Fn::relu, x); }
  friend Term exp(Term x) { return node(Fn::exp, x); }
  friend Term log(Term x) { return node(Fn::log, x); }
  friend Term sqrt(Term x) { return node(Fn::sqrt, x); }
  friend Term sin(Term x) { return node(Fn::sin, x); }
  friend Term cos(Term x) { return node(Fn::cos, x); }
  friend Term tanh(Term x) { return node(Fn::tanh, x); }
  friend Term sigmoid(Term x) { return node(Fn::sigmoid, x); }
  friend Term erf(Term x) { return node(Fn::erf, x); }
  friend Term log1p(Term x) { return node(Fn::log1p, x); }
  friend Term expm1(Term x) { return node(Fn::expm1, x); }
  friend Term lgamma(Term x) { return node(Fn::lgamma, x); }
  friend Term floor(Term x) { return node(Fn::floor, x); }
  friend Term round(Term x) { return node(Fn::round, x); }
  friend Term operator+(Term a, Term b) { return node(Fn::add, a, b); }
  friend Term operator-(Term a, Term b) { return node(Fn::subtract, a, b); }
  friend Term operator*(Term a, Term b) { return node(Fn::multiply, a, b); }
  friend Term operator/(Term a, Term b) { return node(Fn::divide, a, b); }
  friend Term pow(Term a, Term b) { return node(Fn::pow, a, b); }
  friend Term remainder(Term a, Term b) { return node(Fn::remainder, a, b); }
  friend Term polygamma(Term order, Term x) { return node(Fn::polygamma, order, x); }
  friend Term atan2(Term a, Term b) { return node(Fn::atan2, a, b); }
  friend Term maximum(Term a, Term b) { return node(Fn::maximum, a, b); }
  friend Term minimum(Term a, Term b) { return node(Fn::minimum, a, b); }
  friend Term operator<(Term a, Term b) { return node(Fn::less, a, b); }
  friend Term operator>(Term a, Term b) { return node(Fn::less, b, a); }
  friend Term operator<=(Term a, Term b) { return node(Fn::less_equal, a, b); }
  friend Term operator>=(Term a, Term b) { return node(Fn::less_equal, b, a); }
  friend Term eq(Term a, Term b) { return node(Fn::equal, a, b); }
  friend Term ne(Term a, Term b) { return node(Fn::not_equal, a, b); }
  friend Term commit(Term fresh, Term old) { return node(Fn::commit, fresh, old); }
  friend Term where(Term condition, Term a, Term b) { return node(Fn::where, condition, a, b); }

 private:
  friend FormulaBuilder;
  Term(FormulaBuilder* builder, std::size_t index) : builder_(builder), index_(index) {}
  // At least one operand must come from a builder.
  static Term node(Fn fn, Term a, Term b = {}, Term c = {});

  FormulaBuilder* builder_ = nullptr;
  std::size_t index_ = 0;
  double literal_ = 0;
};

// Collects nodes, each distinct one once.
class FormulaBuilder {
 public:
  explicit FormulaBuilder(std::size_t input_count) : input_count_(input_count) {}

  Term input(std::size_t index) { return {this, index}; }
  Term node(Fn fn, const std::array<Term, 3>& operands);
  // Copies a whole formula in, and returns its results.
  PooledVector<Term> call(const Formula& callee, std::span<const Term> arguments);
  // Keeps only the nodes that the results need.
  Formula finish(std::span<const Term> results);

 private:
  Register register_of(Term term);
  Register intern(const Node& node);

  std::size_t input_count_;
  PooledVector<Node> nodes_;
};

template <class Body, class... Terms>
constexpr std::size_t term_count() {
  if constexpr (std::invocable<Body, Terms...>) {
    return sizeof...(Terms);
  } else {
    return term_count<Body, Term, Terms...>();
  }
}

// The formula of a lambda that takes Terms and returns one, or a std::array of them. It is built
// once and never destroyed, so its address can stand for it, also after `main` has returned.
template <class Body>
requires std::is_empty_v<Body>
const Formula& formula(Body body) {
  static const Formula* const built = [&] {
    std::array<Term, term_count<Body>()> inputs;
    FormulaBuilder builder(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = builder.input(i);
    const std::array results{std::apply(body, inputs)};
    return new Formula(builder.finish(results));
  }();
  return *built;
}

// One input, returned as it is: a copy, a fill or a conversion.
const Formula& identity_formula();
const Formula& addition_formula();
// Of x and an origin: their difference, and its square.
const Formula& moments_formula();

}  // namespace tapewind::detail
