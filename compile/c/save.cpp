// The two files of `save_c`.
#include <fmt/ranges.h>

#include <algorithm>
#include <regex>

#include "compile/c/body.hpp"
#include "io/atomic_file.hpp"
#include "io/file.hpp"
#include "ops/common/common.hpp"
#include "tapewind/compile.hpp"

namespace tapewind {
namespace detail::c {
namespace {

// Words of C and C++, names from the three headers, and the file's own variables.
constexpr std::string_view taken_names =
    "alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|class|compl|"
    "concept|"
    "const|const(eval|expr|init)|(const|dynamic|reinterpret|static)_cast|continue|co_(await|return|"
    "yield)|"
    "decltype|default|delete|do|double|else|enum|explicit|export|extern|false|float|for|friend|"
    "goto|if|"
    "inline|int|long|main|mutable|namespace|new|noexcept|not|not_eq|nullptr|operator|or|or_eq|"
    "private|"
    "protected|public|register|requires|restrict|return|short|signed|sizeof|static|static_assert|"
    "std|"
    "struct|switch|template|this|thread_local|throw|true|try|typedef|typeid|typename|typeof|union|"
    "unsigned|using|virtual|void|volatile|while|xor|xor_eq|"
    "(a?(sin|cos|tan)h?|atan2|cbrt|ceil|copysign|erfc?|exp(2|10|m1)?|f?abs|fdim|floor|fma|fmax|"
    "fmin|"
    "fmod|frexp|[lt]?gamma|hypot|ilogb|[jy][01n]|ldexp|log(2|10|1p|b)?|l?l?rint|l?l?round|modf|nan|"
    "nearbyint|next(after|toward)|pow|remainder|remquo|scalbl?n|sincos|sqrt|trunc)[fl]?|"
    "is(finite|inf|nan|normal)|signbit|fpclassify|mem(chr|cmp|cpy|move|set)|r?index|"
    "str(n?(cat|cmp|cpy|dup|len)|r?chr|c?spn|coll|error|pbrk|sep|str|tok|xfrm)|"
    "NAN|INFINITY|NULL|.*_t|_.*|work|(input|output)_[0-9]+";

std::string function_name_for(const std::filesystem::path& path) {
  std::string name = to_utf8(path.stem());
  if (path.extension() != ".c")
    fail("save_c: the file is \"{}\", but its name must end in .c", to_utf8(path.filename()));
  if (name.size() > 200 || !std::regex_match(name, std::regex("[A-Za-z_][A-Za-z0-9_]*"))) {
    fail(
        "save_c: \"{}\" is no C identifier, so the function cannot have the file's name; use "
        "letters, digits and _",
        name);
  }
  if (std::regex_match(name, std::regex(taken_names.begin(), taken_names.end()))) {
    fail(
        "save_c: C reserves the name \"{}\", so the function cannot have it; give the file another",
        name);
  }
  return name;
}

struct Parameter {
  std::string declaration() const {
    return fmt::format("{}{}* {}", is_input ? "const " : "", type_name(type->dtype), name);
  }

  std::string name;
  TypeRef type;
  bool is_input;
};

class Files {
 public:
  Files(std::string name, const Routine& routine) : name_(std::move(name)), flat_(routine) {
    for (std::size_t i = 0; i < routine.inputs().size(); ++i)
      parameters_.push_back({fmt::format("input_{}", i), routine.inputs()[i].value->type, true});
    for (std::size_t i = 0; i < flat_.outputs.size(); ++i)
      parameters_.push_back({fmt::format("output_{}", i), flat_.outputs[i].type, false});
    for (const auto& [dtype, count] : workspace_) {
      if (count > INT32_MAX)
        fail("save_c: the function needs {} numbers of working memory, but the limit is {}", count,
             INT32_MAX);
    }
  }

  std::string header() const {
    std::string arrays;
    for (const Parameter& each : parameters_) {
      arrays += fmt::format(" *   {}: {} {}{}\n", each.name, type_name(each.type->dtype),
                            to_string(each.type->shape),
                            each.type->dtype == DType::boolean ? ", each 0 or 1" : "");
    }
    std::string members = workspace_.empty() ? "  char unused;\n" : "";
    std::size_t working_bytes = 0;
    for (auto each = workspace_.rbegin(); each != workspace_.rend(); ++each) {
      members += fmt::format("  {} {}[{}];\n", type_name(each->first), member_name(each->first),
                             each->second);
      working_bytes += static_cast<std::size_t>(each->second) * size_of(each->first);
    }
    std::size_t constant_bytes = code_.table_bytes();
    for (const auto& [dtype, constants] : flat_.constants)
      constant_bytes += constants.elements.size() * size_of(dtype);
    return fmt::format(
        R"(/* Written by tapewind. The arrays are row-major, and an output may be the very array of an input.
{1} *
 * It has {2} bytes of constants, and needs {3} bytes of working memory. It allocates nothing and
 * keeps no state, so any number of threads may call it at once.
 */
#ifndef TAPEWIND_{0}_H
#define TAPEWIND_{0}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* This one has its working memory on the stack. */
void {0}({4});

/* This one is given it, and need not have it initialised. */
typedef struct {{
{5}}} {0}_workspace;
void {0}_using({0}_workspace* work, {4});

#ifdef __cplusplus
}}
#endif

#endif
)",
        name_, arrays, constant_bytes, working_bytes, declarations(), members);
  }

  std::string source() const {
    const std::string& body = code_.text();
    std::string constants;
    for (const auto& [dtype, pool] : flat_.constants) {
      const std::string name = constants_name(name_, dtype);
      if (body.find(name) == std::string::npos) continue;
      constants += fmt::format("\nstatic const {} {}[{}] = {{", type_name(dtype), name,
                               pool.elements.size());
      for (std::size_t i = 0; i < pool.elements.size(); ++i)
        constants += (i % 4 == 0 ? "\n    " : " ") + pool.elements[i] + ',';
      constants += "\n};\n";
    }
    std::string unused = workspace_.empty() ? "  (void)work;\n" : "";
    std::vector<std::string> names;
    for (const Parameter& each : parameters_) {
      const auto is_before = [&](char next) {
        return body.find(each.name + next) != std::string::npos;
      };
      if (!is_before(',') && !is_before('[') && !is_before(' '))
        unused += fmt::format("  (void){};\n", each.name);
      names.push_back(each.name);
    }
    return fmt::format(R"(/* Written by tapewind. See {0}.h. */
#include "{0}.h"

#include <math.h>
#include <string.h>

#ifdef __cplusplus
#define TAPEWIND_RESTRICT __restrict
#else
#define TAPEWIND_RESTRICT restrict
#endif
{1}{2}
void {0}_using({0}_workspace* TAPEWIND_RESTRICT work, {3}) {{
{4}{5}}}

void {0}({3}) {{
  {0}_workspace work;
  {0}_using(&work, {6});
}}
)",
                       name_, constants, code_.helpers(), declarations(), unused, body,
                       fmt::join(names, ", "));
  }

 private:
  std::string declarations() const {
    std::vector<std::string> all;
    for (const Parameter& each : parameters_) all.push_back(each.declaration());
    return fmt::format("{}", fmt::join(all, ", "));
  }

  std::string name_;
  Flat flat_;
  Code code_{name_};
  std::map<DType, int64_t> workspace_ = write_body(code_, name_, flat_);
  std::vector<Parameter> parameters_;
};

class AllDefinitions {
 public:
  AllDefinitions() = default;
  AllDefinitions(const AllDefinitions&) = delete;
  AllDefinitions& operator=(const AllDefinitions&) = delete;
  ~AllDefinitions() { std::tie(wants_definitions, wants_all_definitions) = before_; }

 private:
  std::pair<bool, bool> before_{std::exchange(wants_definitions, true),
                                std::exchange(wants_all_definitions, true)};
};

}  // namespace
}  // namespace detail::c

void io::save_c(const std::filesystem::path& path, const MultiFunction& function,
                const Tensors& examples) {
  using namespace detail;
  const std::string name = c::function_name_for(path);
  const auto routine = [&] {
    const c::AllDefinitions definitions;
    return Routine::trace("save_c", function, types_of("save_c", examples));
  }();
  if (routine->outputs().empty()) fail("save_c: the function returns nothing");
  if (routine->has_updates()) {
    fail(
        "save_c: the function changes a tensor that it captured, as batch norm does in training; "
        "call eval(), or pass the state in and out");
  }
  const c::Files files(name, *routine);
  naming_file(path, [&] {
    AtomicFile source(path);
    AtomicFile header(std::filesystem::path(path).replace_extension(".h"));
    source.write(files.source());
    header.write(files.header());
    header.commit();
    source.commit();
  });
}

}  // namespace tapewind
