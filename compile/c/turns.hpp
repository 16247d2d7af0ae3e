// What changes from turn to turn of a loop, as an expression in its counter `t`. Only what has no
// pattern gets a table.
#pragma once

#include "compile/c/text.hpp"

namespace tapewind::detail::c {

inline constexpr std::uint32_t most_ring_depth = 4;

struct Address {
  bool operator==(const Address&) const = default;

  std::string array;
  int64_t offset = 0;
};

// Both declare a variable, unless all turns have the same.
Address address_by_turn(Code& code, const std::vector<Address>& addresses,
                        const std::string& element_type);
std::string number_by_turn(Code& code, const std::vector<Operand>& numbers, DType dtype);

}  // namespace tapewind::detail::c
