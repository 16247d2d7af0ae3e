// The headers survive the macros of <windows.h>, two of which MinGW leaves out. Microsoft's
// standard library survives those too, but MinGW's must come first.
#include <bits/stdc++.h>
#include <windows.h>

#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))

#include <tapewind/distributed.hpp>
#include <tapewind/tapewind.hpp>

tapewind::Tensor spread_of(const tapewind::Tensor& x) {
  return (tapewind::max)(x) - (tapewind::min)(x);
}
