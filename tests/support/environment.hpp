// POSIX's setenv, on Windows too.
#pragma once

#include <cstdlib>

#if defined(_WIN32)
inline int setenv(const char* name, const char* value, int replaces) {
  return replaces != 0 || std::getenv(name) == nullptr ? _putenv_s(name, value) : 0;
}
#endif
