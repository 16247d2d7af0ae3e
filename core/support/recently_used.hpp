#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

namespace tapewind::detail {

// A few things that are costly to make, with those that have gone unused longest dropped first.
// Whoever holds one keeps it alive.
template <class Key, class T>
class RecentlyUsed {
 public:
  RecentlyUsed(std::size_t most, std::size_t most_weight)
      : most_(most), most_weight_(most_weight) {}

  // If there is none, it is made as `T(arguments...)`.
  template <class... Arguments>
  std::shared_ptr<const T> find(const Key& key, std::size_t weight, const Arguments&... arguments) {
    const auto known = std::find_if(items_.begin(), items_.end(),
                                    [&](const Item& item) { return item.key == key; });
    if (known != items_.end()) {
      std::rotate(items_.begin(), known, known + 1);
      return items_.front().value;
    }
    while (!items_.empty() && (items_.size() == most_ || weight_ + weight > most_weight_)) {
      weight_ -= items_.back().weight;
      items_.pop_back();
    }
    items_.insert(items_.begin(), {key, weight, std::make_shared<const T>(arguments...)});
    weight_ += weight;
    return items_.front().value;
  }

 private:
  struct Item {
    Key key;
    std::size_t weight;
    std::shared_ptr<const T> value;
  };

  std::size_t most_, most_weight_;
  std::size_t weight_ = 0;
  std::vector<Item> items_;  // The latest first.
};

}  // namespace tapewind::detail
