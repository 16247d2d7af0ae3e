// Writing C.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "core/instructions/instruction.hpp"

namespace tapewind::detail::c {

// An expression for each axis.
using Index = std::vector<std::string>;

const char* type_name(DType dtype);
std::string literal(const Operand& number, DType dtype);

// An operand: an array, or a number that stands for each element of one.
struct Variable {
  // The index may have more axes than the array, which then broadcasts.
  std::string operator[](const Index& index) const;
  const Shape& shape() const { return layout.shape; }

  std::string name;  // Of a pointer or an array, or the number's expression.
  int64_t offset = 0;
  Layout layout{};
  DType dtype = DType::float32;
  bool is_number = false;
};

// The body of a function.
class Code {
 public:
  explicit Code(std::string prefix) : prefix_(std::move(prefix)) {}

  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_.append(2 * depth_, ' ')
        .append(fmt::format(format, std::forward<Arguments>(arguments)...)) += '\n';
  }
  void block(const std::string& opening, const std::function<void()>& body);
  // An axis of size 1 gets no loop.
  void loops(const Shape& shape, const std::function<void(const Index&)>& body);
  void loop(int64_t count, const std::function<void(const std::string&)>& body);
  // One that the function does not have yet.
  std::string new_name(const char* stem) { return stem + std::to_string(name_count_++); }
  void reuse_names() { name_count_ = 0; }

  // Declares a constant array of these literals, and returns its name.
  std::string table(DType dtype, const std::vector<std::string>& entries);
  std::size_t table_bytes() const { return table_bytes_; }

  // These come from functions.cpp.
  std::string call(Fn fn, DType dtype, const Index& operands);
  std::string converted(const std::string& value, DType from, DType to);
  // The definitions of the helpers that they have used.
  std::string helpers() const;

  const std::string& text() const { return text_; }

 private:
  std::string helper(const std::string& name, const Index& operands);

  std::string prefix_;
  std::string text_;
  std::size_t depth_ = 1;
  std::size_t loop_depth_ = 0;
  std::size_t table_bytes_ = 0;
  int name_count_ = 0;
  std::set<std::string> used_helpers_;
};

}  // namespace tapewind::detail::c
