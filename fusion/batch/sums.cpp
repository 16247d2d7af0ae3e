#include "fusion/batch/sums.hpp"

#include <algorithm>

#include "core/instructions/term.hpp"
#include "core/values/derived_type.hpp"
#include "fusion/batch/vmap.hpp"

namespace tapewind::detail {
namespace {

constexpr std::size_t fewest_links = 8;
// Terms stay alive until the sum is taken, and are then copied.
constexpr int64_t most_elements = int64_t{1} << 22;

bool adds_like_arrays(const Signature& signature) {
  if (!signature.is<Map>() || *signature.formula != addition_formula()) return false;
  const ArrayType& result = *signature.outputs()[0].array;
  const auto is_alike = [&](const OperandType& term) {
    return term.is_array() && term.array->dense() == result;
  };
  return is_floating(result.dtype) && !is_half(result.dtype) && is_alike(signature.operands[0]) &&
         is_alike(signature.operands[1]);
}

// The instruction that made the very operand, and not one that it is some other view of.
std::optional<Cursor> link_before(const TraceIndex& index, const Cursor::Use& use) {
  std::optional<Cursor> link = index.private_producer(use);
  if (link && link->signature().outputs()[0] != use.type) return std::nullopt;
  return link;
}

double copy_ns(const ArrayType& type, const Rates& rates) {
  return rates.listing_ns + static_cast<double>(type.numel) / rates.elements_per_ns;
}

}  // namespace

std::optional<Sum> Sum::ending_at(const TraceIndex& index, Arguments arguments,
                                  const Cursor& last) {
  if (const auto* update = std::get_if<SliceUpdate>(&last.signature().operation)) {
    Sum sum(Kind::slices, last);
    if (update->adds && sum.take_slices(index, arguments, last)) return sum;
  } else if (adds_like_arrays(last.signature())) {
    if (!link_before(index, last.input(0)) && !link_before(index, last.input(1)))
      return std::nullopt;
    for (const Kind kind : {Kind::products, Kind::arrays}) {
      Sum sum(kind, last);
      sum.take_additions(index, last);
      if (sum.products_.size() + sum.arrays_.size() >= fewest_links) return sum;
    }
  }
  return std::nullopt;
}

void Sum::take_additions(const TraceIndex& index, const Cursor& last) {
  const auto take = [&](const Cursor::Use& term) {
    return elements_ < most_elements &&
           (kind_ == Kind::products ? take_product(index, term) : take_array(term));
  };
  const auto link_at = [&](const Cursor::Use& use) -> std::optional<std::uint32_t> {
    const std::optional<Cursor> link = link_before(index, use);
    if (!link || !adds_like_arrays(link->signature())) return std::nullopt;
    return link->position().instructions;
  };
  std::optional<Cursor::Use> rest;
  for (std::optional link = last.position().instructions; link; link = link_at(*rest)) {
    const Cursor at = index[*link];
    const std::size_t term = link_at(at.input(1)) && !link_at(at.input(0)) ? 0 : 1;
    members_.push_back(*link);
    if (!take(at.input(term))) {
      members_.pop_back();
      break;
    }
    rest.emplace(at.input(1 - term));
  }
  if (rest && !take(*rest)) arrays_.push_back(*rest);
}

bool Sum::take_product(const TraceIndex& index, const Cursor::Use& term) {
  const std::optional<Cursor> at = index.private_producer(term);
  if (!at || !at->signature().is<Matmul>() || at->signature().formula != nullptr) return false;
  const Signature& product = at->signature();
  const ArrayType& result = *product.outputs()[0].array;
  const Cursor::Use left = at->input(0);
  const Cursor::Use right = at->input(1);
  const int64_t elements = left.type.array->numel + right.type.array->numel;
  const bool is_transposed = *term.type.array != result;
  if (result.rank() != 2 || elements > 2 * result.numel || left.type.dtype != result.dtype ||
      (is_transposed && *term.type.array != *transposed(result, 0, 1)) ||
      (!products_.empty() && std::get<Matmul>(product.operation) != matmul_)) {
    return false;
  }
  matmul_ = std::get<Matmul>(product.operation);
  products_.push_back({left, right, is_transposed});
  members_.push_back(at->position().instructions);
  elements_ += elements;
  const Rates& rates = result.backend.rates();
  cost_ns_ += copy_ns(*left.type.array, rates) + copy_ns(*right.type.array, rates) +
              static_cast<double>(product.work) / rates.multiplications_per_ns;
  return true;
}

bool Sum::take_array(const Cursor::Use& term) {
  const ArrayType& type = *term.type.array;
  const Rates& rates = type.backend.rates();
  if (!rates.is_small(type.numel)) return false;
  arrays_.push_back(term);
  elements_ += type.numel;
  cost_ns_ += 2 * copy_ns(type, rates);
  return true;
}

// Only a chain that starts from zeros: one that starts from an array costs no more than its parts.
bool Sum::take_slices(const TraceIndex& index, Arguments arguments, const Cursor& last) {
  const ArrayType& whole = *last.signature().outputs()[0].array;
  if (!is_floating(whole.dtype) || is_half(whole.dtype)) return false;
  const Rates& rates = whole.backend.rates();
  const auto number = [&](const Cursor::Use& use) {
    return use.type.with(arguments[use.argument]);
  };
  for (std::uint32_t link = last.position().instructions;;) {
    const Cursor at = index[link];
    const Cursor::Use base = at.input(0);
    const Cursor::Use part = at.input(1);
    if (!rates.is_small(part.type.array->numel)) return false;
    members_.push_back(link);
    slices_.push_back({part, number(at.input(2)).as<int64_t>(), number(at.input(3)).as<int64_t>()});
    cost_ns_ += 2 * copy_ns(*part.type.array, rates);
    if (!base.type.is_array())
      return number(base).as<double>() == 0 && slices_.size() >= fewest_links;
    const std::optional<Cursor> before = link_before(index, base);
    if (!before || before->signature().operation != last.signature().operation) return false;
    link = before->position().instructions;
  }
}

void Sum::run(const Frame& frame, const Cursor& last) const {
  const OperandType& type = last.signature().outputs()[0];
  const auto slot = static_cast<Slot>(last.position().results);
  frame.storage.allocate(slot, type.array->bytes);
  const Operand total = frame.storage.operand({type, slot, 0}, frame.arguments);
  switch (kind_) {
    case Kind::products:
      return multiply(frame, total);
    case Kind::arrays:
      return reduce(frame, total);
    case Kind::slices:
      return scatter(frame, std::get<SliceUpdate>(last.signature().operation).axis, total);
  }
}

// The sum of the products A B is (A1 A2 ...) (B1; B2; ...).
void Sum::multiply(const Frame& frame, const Operand& total) const {
  PooledVector<TypeRef> flipped;
  PooledVector<Operand> lefts;
  PooledVector<Operand> rights;
  for (const auto& [left, right, is_transposed] : products_) {
    Operand columns = frame.storage.operand(left, frame.arguments);
    columns.layout = flipped.emplace_back(transposed(*left.type.array, 0, 1)).get();
    (is_transposed ? rights : lefts).push_back(columns);
    (is_transposed ? lefts : rights).push_back(frame.storage.operand(right, frame.arguments));
  }
  Backend& backend = frame.storage.backend();
  const Joined left(backend, lefts);
  const Joined right(backend, rights);
  const Layout left_layout = transposed(left.layout(), 0, 1);
  std::array inputs{left.as(left_layout), right.as(right.layout()), Operand{}};
  const bool has_base = !arrays_.empty();
  if (has_base) inputs[2] = frame.storage.operand(arrays_[0], frame.arguments);
  backend.run({{matmul_, total.dtype, has_base ? &addition_formula() : nullptr},
               std::span(inputs).first(has_base ? 3 : 2),
               {&total, 1}});
}

void Sum::reduce(const Frame& frame, const Operand& total) const {
  PooledVector<Operand> terms;
  terms.reserve(arrays_.size());
  for (const Cursor::Use& term : arrays_)
    terms.push_back(frame.storage.operand(term, frame.arguments));
  const Joined all(frame.storage.backend(), terms);
  const Layout rows(Shape{terms.size(), total.layout->numel});
  const Layout row(Shape{total.layout->numel});
  frame.storage.backend().run({{Reduce{Reduce::Kind::sum, 1}, total.dtype},
                               std::array{all.as(rows)},
                               std::array{Operand::array(total.data(), row, total.dtype)}});
}

void Sum::scatter(const Frame& frame, std::uint8_t axis, const Operand& total) const {
  PooledVector<Operand> parts;
  PooledVector<int64_t> positions;
  for (auto slice = slices_.rbegin(); slice != slices_.rend(); ++slice) {
    const Operand& part = parts.emplace_back(frame.storage.operand(slice->part, frame.arguments));
    for (int64_t i = 0; i < part.shape()[axis]; ++i)
      positions.push_back(slice->start + i * slice->step);
  }
  Backend& backend = frame.storage.backend();
  const Joined all(backend, parts, axis);
  Arena memory(backend);
  std::byte* const indices = memory.reserve(std::span(positions).size_bytes());
  backend.upload(indices, positions.data(), std::span(positions).size_bytes());
  Strides along_axis{};
  along_axis[axis] = 1;
  const Layout layout(all.layout().shape, along_axis);
  backend.run({{ScatterAdd{axis}, total.dtype},
               std::array{all.as(all.layout()), Operand::array(indices, layout, DType::int64),
                          Operand::number(0)},
               {&total, 1}});
}

}  // namespace tapewind::detail
