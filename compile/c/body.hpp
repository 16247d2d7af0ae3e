// A trace as the body of a C function, with a place in a workspace for each of its results.
#pragma once

#include "compile/c/flat.hpp"
#include "compile/c/text.hpp"

namespace tapewind::detail::c {

// Of the workspace's member for a type, and of the constants of that type.
std::string member_name(DType dtype);
std::string constants_name(const std::string& prefix, DType dtype);

// Its parameters are `work`, `input_0` and on, and `output_0` and on. Returns how many elements of
// each type the workspace needs.
std::map<DType, int64_t> write_body(Code& code, const std::string& prefix, const Flat& flat);

}  // namespace tapewind::detail::c
