#pragma once

#include "core/backend.hpp"

namespace tapewind::detail::cpu_backend {

Backend& instance();

}  // namespace tapewind::detail::cpu_backend
