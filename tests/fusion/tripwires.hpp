// Sees a thread's calls to the heap, to CUDA's allocators and to locks. It replaces those functions
// for the whole program, which therefore has no other tests.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace tapewind::test {

// False under a sanitizer, which replaces them itself, and with a C library other than GNU's.
extern const bool tripwires_work;

// One "file+offset" for each call. What NVIDIA's driver does inside itself is left out.
using Callers = std::vector<std::string>;

struct Trips {
  Callers heap;
  Callers device;
  Callers locks;
};

Trips trips_during(const std::function<void()>& body);

}  // namespace tapewind::test
