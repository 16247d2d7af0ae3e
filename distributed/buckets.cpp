#include "distributed/buckets.hpp"

#include <algorithm>

namespace tapewind::detail {

PooledVector<Bucket> fill_buckets(std::span<const Spec* const> gradients, std::size_t bytes) {
  const auto fills_one = [&](int64_t numel, DType dtype) {
    return static_cast<std::size_t>(numel) * size_of(compute_type(dtype)) >= bytes;
  };
  PooledVector<Bucket> buckets;
  for (std::size_t member = 0; member < gradients.size(); ++member) {
    const Spec& spec = *gradients[member];
    const int64_t numel = Layout(spec.shape).numel;
    auto bucket = std::find_if(buckets.begin(), buckets.end(), [&](const Bucket& open) {
      return open.dtype == spec.dtype && open.device == spec.device &&
             !fills_one(open.numel, open.dtype) && !fills_one(numel, spec.dtype);
    });
    if (bucket == buckets.end()) bucket = buckets.insert(bucket, {spec.dtype, spec.device});
    bucket->members.push_back(member);
    bucket->numel += numel;
  }
  std::sort(buckets.begin(), buckets.end(),
            [](const Bucket& a, const Bucket& b) { return a.members.back() < b.members.back(); });

  // Kernels are faster on aligned arrays, so those of odd sizes go last.
  const auto place = [&](std::size_t member) {
    const Spec& spec = *gradients[member];
    const std::size_t own_bytes =
        static_cast<std::size_t>(Layout(spec.shape).numel) * size_of(compute_type(spec.dtype));
    return std::pair(own_bytes % Schedule::vector_alignment != 0, member);
  };
  for (Bucket& bucket : buckets) {
    std::sort(bucket.members.begin(), bucket.members.end(),
              [&](std::size_t a, std::size_t b) { return place(a) < place(b); });
  }
  return buckets;
}

}  // namespace tapewind::detail
