// A function of <cmath> as a reference, for arguments of any size. MinGW's `long double` ones are
// not that.
#pragma once

#if defined(__MINGW32__)
#include <quadmath.h>
#define TAPEWIND_EXACT(name) [](long double x) { return static_cast<long double>(::name##q(x)); }
#else
#include <cmath>
#define TAPEWIND_EXACT(name) [](long double x) { return std::name(x); }
#endif
