// Each op under the name that bench/comparison/cases.py has for it.
#pragma once

#include <map>
#include <string>
#include <tapewind/tapewind.hpp>
#include <vector>

#define OP(name, ...)                                                           \
  {                                                                             \
#name, [](const std::vector <Tensor>& in) -> Tensor { return __VA_ARGS__; } \
  }
#define UNARY(name) OP(name, tapewind::name(in[0]))
#define BINARY(name) OP(name, tapewind::name(in[0], in[1]))

namespace bench {

using Call = tapewind::Tensor (*)(const std::vector<tapewind::Tensor>& in);

const std::map<std::string, Call>& swept_ops();
std::map<std::string, Call> science_ops();

}  // namespace bench
