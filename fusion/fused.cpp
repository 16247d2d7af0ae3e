#include "tapewind/fused.hpp"

namespace tapewind {

detail::FusedScope::FusedScope() : open_(false), exceptions_under_way_(0) {}
detail::FusedScope::~FusedScope() noexcept(false) {}
void detail::FusedScope::close() { open_ = exceptions_under_way_ != 0; }
void set_fusion(Fusion /*mode*/) {}
FusionCounters fusion_counters() { return {}; }

}  // namespace tapewind
