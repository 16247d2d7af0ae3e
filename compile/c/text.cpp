#include "compile/c/text.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "core/support/fail.hpp"

namespace tapewind::detail::c {

const char* type_name(DType dtype) {
  if (is_half(dtype))
    fail("save_c: C has no {}; convert the model with to(DType::float32), and close any Autocast",
         dtype);
  if (is_floating(dtype)) return dtype == DType::float32 ? "float" : "double";
  if (dtype == DType::int64) return "int64_t";
  return dtype == DType::int32 ? "int32_t" : "uint8_t";
}

std::string literal(const Operand& number, DType dtype) {
  if (!is_floating(dtype)) {
    return number.as<int64_t>() == INT64_MIN ? "INT64_MIN" : std::to_string(number.as<int64_t>());
  }
  const bool is_single = dtype == DType::float32;
  const double value = is_single ? number.as<float>() : number.as<double>();
  if (!std::isfinite(value)) {
    return fmt::format("{}{}{}", value < 0 ? "-" : "", is_single ? "" : "(double)",
                       std::isnan(value) ? "NAN" : "INFINITY");
  }
  std::string text = is_single ? fmt::format("{}", number.as<float>()) : fmt::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return is_single ? text + 'f' : text;
}

std::string Variable::operator[](const Index& index) const {
  if (is_number) return name;
  std::string position = offset != 0 ? std::to_string(offset) : "";
  for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
    const std::string& at = index[index.size() - layout.rank() + axis];
    const int64_t stride = layout.strides[axis];
    if (stride == 0 || at == "0") continue;
    if (!position.empty()) position += " + ";
    if (stride == 1) {
      position += at;
    } else {
      position += at.find(' ') == std::string::npos ? fmt::format("{} * {}", at, stride)
                                                    : fmt::format("({}) * {}", at, stride);
    }
  }
  return fmt::format("{}[{}]", name, position.empty() ? "0" : position);
}

std::string Code::table(DType dtype, const std::vector<std::string>& entries) {
  std::string name = new_name("table");
  line("static const {} {}[] = {{", type_name(dtype), name);
  for (std::size_t i = 0; i < entries.size(); i += 6) {
    line("    {},",
         fmt::join(std::span(entries).subspan(i, std::min<std::size_t>(6, entries.size() - i)),
                   ", "));
  }
  line("}};");
  table_bytes_ += entries.size() * size_of(dtype);
  return name;
}

void Code::block(const std::string& opening, const std::function<void()>& body) {
  line("{}{}{{", opening, opening.empty() ? "" : " ");
  ++depth_;
  body();
  --depth_;
  line("}}");
}

void Code::loop(int64_t count, const std::function<void(const std::string&)>& body) {
  if (count == 1) return body("0");
  constexpr std::string_view letters = "ijklmnpqrsuvxyz";
  const std::string counter(1, letters.at(loop_depth_++));
  block(fmt::format("for (long {0} = 0; {0} < {1}; ++{0})", counter, count),
        [&] { body(counter); });
  --loop_depth_;
}

void Code::loops(const Shape& shape, const std::function<void(const Index&)>& body) {
  Index index;
  const std::function<void()> next = [&] {
    if (index.size() == shape.size()) return body(index);
    loop(shape[index.size()], [&](const std::string& at) {
      index.push_back(at);
      next();
    });
  };
  next();
}

}  // namespace tapewind::detail::c
