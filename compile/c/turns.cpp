#include "compile/c/turns.hpp"

#include <algorithm>

namespace tapewind::detail::c {
namespace {

// base + (t + phase) % depth * stride, or with no depth base + t * stride, for the turns before
// `end`.
struct Pattern {
  int64_t at(int64_t turn) const {
    return base + (depth != 0 ? (turn + phase) % depth : turn) * stride;
  }

  std::string expression() const {
    if (stride == 0) return std::to_string(base);
    if (depth != 0) return fmt::format("({} + (t + {}) % {} * {})", base, phase, depth, stride);
    return fmt::format("({} {} t * {})", base, stride < 0 ? '-' : '+', std::abs(stride));
  }

  int64_t base, stride, depth = 0, phase = 0, end = 0;
};

Pattern longest_pattern(const std::vector<Address>& all, int64_t first) {
  const auto extended = [&](Pattern pattern) {
    pattern.end = first;
    while (pattern.end < std::ssize(all) &&
           all[pattern.end] == Address{all[first].array, pattern.at(pattern.end)})
      ++pattern.end;
    return pattern;
  };
  const int64_t start = all[first].offset;
  const int64_t stride = first + 1 < std::ssize(all) && all[first + 1].array == all[first].array
                             ? all[first + 1].offset - start
                             : 0;
  Pattern best = extended({start - first * stride, stride});
  for (int64_t depth = 2; depth <= most_ring_depth && first + depth <= std::ssize(all); ++depth) {
    const auto [lowest, highest] =
        std::minmax_element(all.begin() + first, all.begin() + first + depth,
                            [](const Address& a, const Address& b) { return a.offset < b.offset; });
    const Pattern ring = extended({lowest->offset, (highest->offset - lowest->offset) / (depth - 1),
                                   depth, (depth - (lowest - all.begin()) % depth) % depth});
    if (ring.end > best.end) best = ring;
  }
  return best;
}

}  // namespace

Address address_by_turn(Code& code, const std::vector<Address>& addresses,
                        const std::string& element_type) {
  const Address& first = addresses.front();
  if (std::all_of(addresses.begin(), addresses.end(),
                  [&](const Address& each) { return each == first; }))
    return first;
  std::string expression;
  int pieces = 0;
  for (int64_t turn = 0; turn < std::ssize(addresses); ++pieces) {
    Pattern pattern = longest_pattern(addresses, turn);
    // Any two turns make a pattern, though the second may begin a better one.
    if (pattern.end == turn + 2 && longest_pattern(addresses, turn + 1).end > pattern.end) {
      pattern = {.base = addresses[turn].offset, .stride = 0, .end = turn + 1};
    }
    const std::string pointer = fmt::format("{} + {}", addresses[turn].array, pattern.expression());
    expression += pattern.end < std::ssize(addresses)
                      ? fmt::format("t < {} ? {} : ", pattern.end, pointer)
                      : pointer;
    turn = pattern.end;
  }
  if (pieces > 3 && std::all_of(addresses.begin(), addresses.end(),
                                [&](const Address& each) { return each.array == first.array; })) {
    std::vector<std::string> offsets;
    offsets.reserve(addresses.size());
    for (const Address& each : addresses) offsets.push_back(std::to_string(each.offset));
    expression = first.array + " + " + code.table(DType::int32, offsets) + "[t]";
  }
  const std::string name = code.new_name("at");
  code.line("{}* const {} = {};", element_type, name, expression);
  return {name, 0};
}

std::string number_by_turn(Code& code, const std::vector<Operand>& numbers, DType dtype) {
  std::vector<std::string> literals;
  literals.reserve(numbers.size());
  for (const Operand& number : numbers) literals.push_back(literal(number, dtype));
  if (std::count(literals.begin(), literals.end(), literals[0]) == std::ssize(literals))
    return literals[0];

  const auto is_small_integer = [](const Operand& each) {
    return each.dtype == DType::int64 && std::abs(each.as<double>()) < 1 << 20;
  };
  std::vector<Address> integers;
  if (std::all_of(numbers.begin(), numbers.end(), is_small_integer)) {
    for (const Operand& number : numbers) integers.push_back({"", number.as<int64_t>()});
  }
  const bool has_pattern =
      !integers.empty() && longest_pattern(integers, 0).end == std::ssize(numbers);
  const std::string value = has_pattern ? fmt::format("({}){}", type_name(dtype),
                                                      longest_pattern(integers, 0).expression())
                                        : code.table(dtype, literals) + "[t]";
  std::string name = code.new_name("number");
  code.line("const {} {} = {};", type_name(dtype), name, value);
  return name;
}

}  // namespace tapewind::detail::c
