// What the pickle of a torch.save file says. Each tensor is a view of a storage, whose elements are
// kept outside the pickle, under a key.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/instructions/layout.hpp"
#include "io/elements.hpp"

namespace tapewind::detail {

struct TorchStorage {
  // It lies within the storage.
  struct View {
    std::string name;
    Layout layout;
    int64_t offset;  // In elements.
  };

  std::uint64_t count;  // Of elements, or of bytes if it has no type of its own.
  std::uint64_t bytes;
  const ElementFormat* format = nullptr;  // Of the views.
  std::vector<View> views{};
};
using TorchStorages = std::map<std::string, TorchStorage>;

TorchStorages read_torch_pickle(SizedInput& input);

}  // namespace tapewind::detail
