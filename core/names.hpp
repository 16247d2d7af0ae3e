#pragma once

#include "core/operation.hpp"

namespace tapewind::detail {

const char* name_of(const Operation& operation);

}  // namespace tapewind::detail
