// The C library's functions whose accuracy depends on who made it.
#pragma once

#include <cmath>

namespace tapewind::detail::platform {

#if defined(__MINGW32__)
// Windows's. MinGW's own lose the digits of large angles and of whole powers.
double sin(double angle);
double cos(double angle);
double pow(double base, double exponent);
#else
using std::cos, std::pow, std::sin;  // NOLINT(misc-unused-using-decls)
#endif

}  // namespace tapewind::detail::platform
