// Each op under the name that bench/comparison/cases.py has for it.
#pragma once

#include <map>
#include <string>
#include <tapewind/tapewind.hpp>
#include <vector>

namespace bench {

using Call = tapewind::Tensor (*)(const std::vector<tapewind::Tensor>& in);

const std::map<std::string, Call>& swept_ops();

}  // namespace bench
